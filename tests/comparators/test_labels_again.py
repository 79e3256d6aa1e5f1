from typer.testing import CliRunner

from pairwise_workers import add_labels
from pairwise_workers.cli import app
from tests.results.building import result_of
from tests.results.test_labels import filled, made


def test_labels_that_replace_others_say_so_and_keep_the_results_facts(tmp_path, caplog):
    result = result_of(made(4), store_dir=tmp_path)
    result.facts = result.facts.model_copy(update={"ended_at": "2026-01-01T00:00:00+00:00"})
    once = add_labels(result, sheet := filled(result, tmp_path / "sheet.csv"))
    add_labels(once, sheet, key="bo")
    assert not caplog.messages
    twice = add_labels(once, sheet)
    assert caplog.messages == [
        "These labels replaced the 4 labels that the result had under 'human'. To keep both, give each its own key=."
    ]
    assert twice.facts.inputs.provenance.comparators["human"].measures == "Which answer people preferred."
    assert twice.facts.model_dump(exclude={"inputs"}) == result.facts.model_dump(exclude={"inputs"})


def test_the_command_says_so_with_the_cure(tmp_path):
    result = result_of(made(4), store_dir=tmp_path)
    command = ["labels", "add", str(result.save()), str(filled(result, tmp_path / "sheet.csv"))]
    first, second = (CliRunner().invoke(app, command).output for _ in range(2))
    assert "replaced" not in first and second.count("replaced the 4 labels") == 1 and "--key NAME" in second
