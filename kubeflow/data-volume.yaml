# A volume for input tables, checkpoints and pushed models, and a pod to copy files through.
# Apply it in the namespace where runs start. It passes the `restricted` pod security standard.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tfx-sequences-data
spec:
  # Every storage class has this mode. All pods of a run must then be on one machine; with a class
  # that has ReadWriteMany they need not be.
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: tfx-sequences-data
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000  # Kubernetes lets this group write to the volume.
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: shell
      image: busybox:1.37
      command: [sleep, infinity]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts: [{name: data, mountPath: /data}]
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: tfx-sequences-data}
