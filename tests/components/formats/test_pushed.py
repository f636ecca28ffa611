"""A recipe that is built for a model without one, compared with what the components record."""

import pytest

import tfx_sequences as tfxs
from tfx_sequences._src.formats.pushed import recipe_of_push
from tfx_sequences._src.recipe.stored import StoredRecipe, read_recipe

TABLE = "k,t,n,v,note\n" + "".join(f"a,{t},{t % 3},{t}.5,x\n" for t in range(9))
PLACE = {"sequence_key": ["k"], "order_by": ["t"]}
WINDOWS = {**PLACE, "length": 2, "horizon": 2, "targets": ["n"], "label": "v", "label_name": "y"}


def unchanged(batch):
    return batch, True


def labels_of(step):
    return {n: (f.type, f.width) for n, f in step.inputs.items() if f.role == "answer"}


@pytest.mark.parametrize(
    "regrid",
    [None, {}, {"aggregate": {"n": "sum", "v": "count"}, "count_feature": "rows"}],
)
def test_the_types_of_the_table_give_the_inputs_that_serving_needs(lab, regrid):
    options = {"TableExampleGen": {"file_name_feature": "file"}}
    result = lab.tables(TABLE, **options["TableExampleGen"])
    table = {"types": result.report["figures"]["types"]}
    if regrid is not None:
        options["Regridder"] = {**PLACE, "step": 1, **regrid}
        result = lab.run(tfxs.Regridder, result, **options["Regridder"])
    result = lab.filter_map(lab.window(result, **WINDOWS), unchanged)
    options.update(SequenceWindower=WINDOWS, FilterMapper={})

    built = StoredRecipe.parse(recipe_of_push({"table": table}, options, ["n"]))
    *_, windower, mapper = read_recipe(result.examples.uri).steps
    assert built.steps[-2].inputs.keys() == windower.inputs.keys()
    assert labels_of(built.steps[-1]) == labels_of(mapper)
    assert built.model_answers == ("future_n",)
