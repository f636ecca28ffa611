# The volume for input tables, checkpoints and pushed models, and a pod to copy files through.
# Apply it in the namespace where runs start.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tfx-sequences-data
spec:
  # Every node mounts it. On a cluster of one machine, ReadWriteOnce does as well.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: tfx-sequences-data
spec:
  initContainers:
    # The image runs as user 1000, who must be able to write here.
    - name: own
      image: busybox:1.37
      command: [chown, "1000:1000", /data]
      volumeMounts: [{name: data, mountPath: /data}]
  containers:
    - name: shell
      image: busybox:1.37
      command: [sleep, infinity]
      securityContext: {runAsUser: 1000, runAsGroup: 1000}
      volumeMounts: [{name: data, mountPath: /data}]
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: tfx-sequences-data}
