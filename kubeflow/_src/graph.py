"""Mends the graph of a spec: its names, its parameters, and what is wired to what."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

Spec = dict[str, Any]


def dags(spec: Spec) -> list[Spec]:
    """The root, and with an exit handler the component that holds all other tasks."""
    return [spec["root"], *(c for c in spec["components"].values() if "dag" in c)]


def tasks(spec: Spec) -> Iterator[tuple[str, Spec]]:
    return (item for holder in dags(spec) for item in holder["dag"]["tasks"].items())


def section(holder: Spec, *keys: str) -> Spec:
    """A nested dict, made if it is not there."""
    for key in keys:
        holder = holder.setdefault(key, {})
    return holder


def mend_parameters(spec: Spec, defaults: Mapping[str, Any]) -> None:
    run_parameters = spec["root"].get("inputDefinitions", {}).get("parameters", {})
    for name, definition in run_parameters.items():
        if defaults.get(name) is not None:
            definition.update(defaultValue=defaults[name], isOptional=True)

    for node, task in tasks(spec):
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


def mend_conditions(spec: Spec) -> None:
    """TFX calls an artifact `_<producer>.<output>` even if the task has it under another name."""
    for _, task in tasks(spec):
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

    for holder in dags(spec):
        holder["dag"]["tasks"] = {names[n]: task for n, task in holder["dag"]["tasks"].items()}
    for name, task in tasks(spec):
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
