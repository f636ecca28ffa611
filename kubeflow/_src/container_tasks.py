"""A container task of a spec, whose parts lie in three places there."""

import copy
import dataclasses
from typing import Any

from tfx_sequences.kubeflow._src import graph
from tfx_sequences.kubeflow._src.graph import Spec
from tfx_sequences.kubeflow._src.node_description import FINGERPRINT, MODULES, NodeDescription


@dataclasses.dataclass
class ContainerTask:
    """A view of a spec: changing its dicts changes the spec.

    Attributes:
        node: the id of the node whose resources it gets.
        siblings: all tasks of the graph that it is in, by name.
        wiring: where its inputs come from, and when it runs.
        component: the types of its inputs and outputs.
        description: what our entry point is told. A container of the user's own has none.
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
        """None for a node that the backend runs itself, such as an Importer."""
        component = spec["components"].get(node, {})
        executor = spec["deploymentSpec"]["executors"].get(component.get("executorLabel"), {})
        if "container" not in executor:
            return None
        siblings = next(d["dag"]["tasks"] for d in graph.dags(spec) if node in d["dag"]["tasks"])
        return cls(node, node, siblings, siblings[node], component, executor["container"])

    def add_sibling(
        self, spec: Spec, name: str, description: NodeDescription | None
    ) -> "ContainerTask":
        """A new task with the same image, and as yet no inputs or outputs."""
        wiring = self.siblings[name] = {"cachingOptions": {"enableCache": False}}
        component = spec["components"][name] = {"executorLabel": name}
        container = {"image": self.container["image"]}
        spec["deploymentSpec"]["executors"][name] = {"container": container}
        return ContainerTask(name, name, self.siblings, wiring, component, container, description)

    def take_parameter(self, producer: "ContainerTask", key: str) -> None:
        source = {"producerTask": producer.name, "outputParameterKey": key}
        self._take(producer, "parameters", key, key, {"taskOutputParameter": source})

    def take_artifact(self, producer: "ContainerTask", key: str, as_key: str) -> None:
        source = {"producerTask": producer.name, "outputArtifactKey": key}
        self._take(producer, "artifacts", key, as_key, {"taskOutputArtifact": source})

    def _take(
        self, producer: "ContainerTask", kind: str, key: str, as_key: str, source: Any
    ) -> None:
        definition = copy.deepcopy(producer.component["outputDefinitions"][kind][key])
        graph.section(self.component, "inputDefinitions", kind)[as_key] = definition
        graph.section(self.wiring, "inputs", kind)[as_key] = source
        self.wiring.setdefault("dependentTasks", []).append(producer.name)

    def add_output(self, key: str, schema_title: str) -> None:
        kind = {"artifactType": {"schemaTitle": schema_title, "schemaVersion": "0.0.1"}}
        graph.section(self.component, "outputDefinitions", "artifacts")[key] = kind


def add_fingerprint(spec: Spec, reader: ContainerTask, node: NodeDescription) -> ContainerTask:
    """Lets an ExampleGen be cached.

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
    reader.take_parameter(task, FINGERPRINT)
    return task


def add_carrier(
    spec: Spec, name: str, bundle: str, users: list[ContainerTask], staged: bool
) -> ContainerTask:
    """Hands a bundle of modules to several tasks as an artifact, so the file holds it once."""
    task = users[0].add_sibling(spec, name, NodeDescription(staged, "carry", modules=[bundle]))
    task.wiring["cachingOptions"] = dict(users[0].wiring.get("cachingOptions", {}))
    task.add_output(MODULES, "system.Artifact")
    for user in users:
        if user.description:
            key = f"{MODULES}_{len(user.description.module_inputs)}"
            user.take_artifact(task, MODULES, key)
            user.description.modules.remove(bundle)
            user.description.module_inputs.append(key)
    return task


def add_closing(spec: Spec, member: ContainerTask) -> ContainerTask:
    """Ends the graph that `member` is in with a pod that does nothing.

    KFP works out a graph's state only when a pod ends. If the last task came from the cache, an
    exit handler would be told that the graph is still running.
    """
    others = sorted(member.siblings)
    task = member.add_sibling(spec, "all tasks done", None)
    task.wiring["dependentTasks"], task.container["command"] = others, ["true"]
    return task
