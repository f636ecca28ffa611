"""Edits a KFP pipeline spec: corrects what TFX compiled, and adds the tasks that pods need."""

import copy
import dataclasses
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from tfx_sequences.kubeflow._src.node_description import FINGERPRINT, MODULES, NodeDescription

Spec = dict[str, Any]


def _dags(spec: Spec) -> list[Spec]:
    """Returns the root and, with an exit handler, the component that holds all other tasks."""
    return [spec["root"], *(c for c in spec["components"].values() if "dag" in c)]


def _tasks(spec: Spec) -> Iterator[tuple[str, Spec]]:
    return (item for holder in _dags(spec) for item in holder["dag"]["tasks"].items())


def section(holder: Spec, *keys: str) -> Spec:
    """Returns a nested dict, which is created if it is missing."""
    for key in keys:
        holder = holder.setdefault(key, {})
    return holder


def fix_parameters(spec: Spec, defaults: Mapping[str, Any]) -> None:
    """Adds the defaults of run parameters, and corrects each parameter's source and type."""
    run_parameters = spec["root"].get("inputDefinitions", {}).get("parameters", {})
    for name, definition in run_parameters.items():
        if defaults.get(name) is not None:
            definition.update(defaultValue=defaults[name], isOptional=True)

    for node, task in _tasks(spec):
        component = spec["components"][node]
        if "dag" in component:  # TFX does not pass run parameters down to it.
            for name, definition in run_parameters.items():
                section(component, "inputDefinitions", "parameters")[name] = dict(definition)
                section(task, "inputs", "parameters")[name] = {"componentInputParameter": name}
        for name, given in task.get("inputs", {}).get("parameters", {}).items():
            definition = component["inputDefinitions"]["parameters"][name]
            if source := given.get("taskOutputParameter"):
                producer = source["producerTask"] = source["producerTask"].removesuffix("_task")
                outputs = spec["components"][producer]["outputDefinitions"]["parameters"]
                definition.update(outputs[source["outputParameterKey"]])
            elif "taskFinalStatus" in given:
                definition.update(parameterType="TASK_FINAL_STATUS", isOptional=True)


def fix_conditions(spec: Spec) -> None:
    """Makes conditions use a task's own name for an input, not TFX's `_<producer>.<output>`."""
    for _, task in _tasks(spec):
        policy, inputs = task.get("triggerPolicy", {}), task.get("inputs", {}).get("artifacts", {})
        for name, given in inputs.items() if "condition" in policy else ():
            source = given["taskOutputArtifact"]
            implicit = f"_{source['producerTask']}.{source['outputArtifactKey']}"
            policy["condition"] = policy["condition"].replace(
                f"inputs.artifacts['{implicit}']", f"inputs.artifacts['{name}']"
            )


def rename(spec: Spec) -> dict[str, str]:
    """Gives every task a name that Argo takes, and returns the executors' new labels by node."""
    names: dict[str, str] = {}
    for node in spec["components"]:
        words = re.sub(r"[^a-z0-9]+", "-", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", node).lower())
        name = re.sub(r"^(?![a-z])", "n", words.strip("-"))[:50]
        # KFP adds a task "<name>-driver" for each.
        while name in names.values() or name.endswith("-driver") or name == "root":
            name += "-2"
        names[node] = name

    for holder in _dags(spec):
        holder["dag"]["tasks"] = {names[n]: task for n, task in holder["dag"]["tasks"].items()}
    for name, task in _tasks(spec):
        task["taskInfo"], task["componentRef"] = {"name": name}, {"name": f"comp-{name}"}
        if "dependentTasks" in task:
            task["dependentTasks"] = [names[node] for node in task["dependentTasks"]]
        for given in (g for kind in task.get("inputs", {}).values() for g in kind.values()):
            for source in given.values():
                if isinstance(source, dict) and "producerTask" in source:
                    source["producerTask"] = names[source["producerTask"]]

    executors, labels = spec["deploymentSpec"]["executors"], {}
    for node, component in spec["components"].items():
        if "executorLabel" in component:
            labels[node] = f"exec-{names[node]}"
            executors[labels[node]] = executors.pop(component["executorLabel"])
            component["executorLabel"] = labels[node]
    spec["components"] = {f"comp-{names[n]}": c for n, c in spec["components"].items()}
    return labels


@dataclasses.dataclass
class ContainerTask:
    """A view of one container task, whose parts lie in three places of the spec that it edits.

    Attributes:
        node: The id of the node whose resources it gets.
        siblings: All tasks of the graph that it is in, by name.
        wiring: Where its inputs come from, and when it runs.
        component: The types of its inputs and outputs.
        description: What our entry point is told. A user's own container has none.
    """

    name: str
    node: str
    siblings: dict[str, Spec]
    wiring: Spec
    component: Spec
    container: Spec
    description: NodeDescription | None = None

    @classmethod
    def find(cls, spec: Spec, node: str) -> "ContainerTask | None":
        """Returns a node's task, or None if the backend runs the node itself, as an Importer."""
        component = spec["components"].get(node, {})
        executor = spec["deploymentSpec"]["executors"].get(component.get("executorLabel"), {})
        if "container" not in executor:
            return None
        siblings = next(d["dag"]["tasks"] for d in _dags(spec) if node in d["dag"]["tasks"])
        return cls(node, node, siblings, siblings[node], component, executor["container"])

    def add_sibling(
        self, spec: Spec, name: str, description: NodeDescription | None
    ) -> "ContainerTask":
        """Adds a task with the same image, and no inputs or outputs yet."""
        wiring = self.siblings[name] = {"cachingOptions": {"enableCache": False}}
        component = spec["components"][name] = {"executorLabel": name}
        container = {"image": self.container["image"]}
        spec["deploymentSpec"]["executors"][name] = {"container": container}
        return ContainerTask(name, name, self.siblings, wiring, component, container, description)

    def take(self, producer: "ContainerTask", what: str, key: str, as_key: str) -> None:
        """Makes the producer's output an input. `what` is `"Parameter"` or `"Artifact"`."""
        kind = f"{what.lower()}s"
        source = {"producerTask": producer.name, f"output{what}Key": key}
        definition = copy.deepcopy(producer.component["outputDefinitions"][kind][key])
        section(self.component, "inputDefinitions", kind)[as_key] = definition
        section(self.wiring, "inputs", kind)[as_key] = {f"taskOutput{what}": source}
        self.wiring.setdefault("dependentTasks", []).append(producer.name)

    def merge_repeated_inputs(self, description: NodeDescription) -> None:
        """Passes an artifact once if several inputs are that one, or KFP could not record them."""
        inputs = self.wiring.get("inputs", {}).get("artifacts", {})
        first: dict[str, str] = {}
        for key in sorted(inputs):
            if (kept := first.setdefault(json.dumps(inputs[key], sort_keys=True), key)) == key:
                continue
            del inputs[key], self.component["inputDefinitions"]["artifacts"][key]
            description.same_as[key] = kept
            if "condition" in (policy := self.wiring.get("triggerPolicy", {})):
                names = (f"inputs.artifacts['{name}']" for name in (key, kept))
                policy["condition"] = policy["condition"].replace(*names)

    def add_output(self, key: str, schema_title: str) -> None:
        kind = {"artifactType": {"schemaTitle": schema_title, "schemaVersion": "0.0.1"}}
        section(self.component, "outputDefinitions", "artifacts")[key] = kind


def add_fingerprint(spec: Spec, reader: ContainerTask, node: NodeDescription) -> ContainerTask:
    """Adds a task that lets an ExampleGen be cached.

    The cache is asked before a pod starts, so it cannot know that the files have changed. A task
    that always runs looks at them first, and its result becomes one of the reader's inputs.
    """
    description = NodeDescription(
        node.staged, "fingerprint", integers=node.integers, encoded=node.encoded
    )
    task = reader.add_sibling(spec, f"{reader.name} fingerprint", description)
    task.node = reader.node  # It needs the same volumes and secrets.
    for key in ("inputs", "dependentTasks"):
        if key in reader.wiring:
            task.wiring[key] = copy.deepcopy(reader.wiring[key])
    task.component["inputDefinitions"] = copy.deepcopy(reader.component["inputDefinitions"])
    task.component["outputDefinitions"] = {"parameters": {FINGERPRINT: {"parameterType": "STRING"}}}
    reader.take(task, "Parameter", FINGERPRINT, FINGERPRINT)
    return task


def add_module_task(
    spec: Spec, name: str, bundle: str, users: list[ContainerTask], staged: bool
) -> ContainerTask:
    """Hands a bundle of modules to several tasks as an artifact, so the file holds it once."""
    task = users[0].add_sibling(spec, name, NodeDescription(staged, "carry", modules=[bundle]))
    task.wiring["cachingOptions"] = dict(users[0].wiring.get("cachingOptions", {}))
    task.add_output(MODULES, "system.Artifact")
    for user in users:
        if user.description:
            key = f"{MODULES}_{len(user.description.module_inputs)}"
            user.take(task, "Artifact", MODULES, key)
            user.description.modules.remove(bundle)
            user.description.module_inputs.append(key)
    return task


def add_final_task(spec: Spec, member: ContainerTask) -> ContainerTask:
    """Adds a last task that does nothing to the graph that holds `member`.

    KFP works out a graph's state only when a pod ends. If the last task came from the cache, an
    exit handler would be told that the graph is still running.
    """
    others = sorted(member.siblings)
    task = member.add_sibling(spec, "all tasks done", None)
    task.wiring["dependentTasks"], task.container["command"] = others, ["true"]
    return task
