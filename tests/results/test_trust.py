"""What a result says of its judge once people have labelled. The labels are synthetic, except LLMBar's."""

import re

import pytest

from pairwise_workers import add_labels, load_result, write_report
from pairwise_workers.results.trust_wording import trust_sentence
from pairwise_workers.results.wording import headline
from tests.results.building import Made, llmbar, needs_data, result_of
from tests.results.test_criteria import judged_by
from tests.results.test_labels import filled


def labelled(folder, judge, **people):
    """Each is a string with a mark for each task. A person's may be shorter."""
    made = [Made(mark, a=f"a {n}", b=f"b {n}") for n, mark in enumerate(judge)]
    result = result_of(made, store_dir=folder, inputs=judged_by(judge="Which helps?"))
    for name, marks in people.items():

        def label(row, marks=marks):
            mark = marks[int(row["task_id"][1:]) :][:1]
            return {"": "", "t": "tie", row["response_1"][0]: "1"}.get(mark, "2")

        result = add_labels(result, filled(result, folder / f"{name}.csv", label, size=len(judge)), key=name)
    return result


@pytest.mark.parametrize(
    ("judge", "people", "finding", "poor", "words"),
    [
        ("ab" * 20, ["ab" * 20] * 2, "stands_in", False, "can stand in for people: it agrees with them on 40 of 40"),
        ("ab" * 20, ["ab" * 4], "too_few", False, "it takes labels for at least 12 more tasks to tell"),
        ("ab" * 5, ["ab" * 4], "too_few", False, "but the run has only 2 left"),
        ("ab" * 60, ["ab" * 13 + "baba"], "too_few", False, "labels for about \\d+ more tasks would tell"),
        ("ab" * 8, ["abababbaba"], "too_few", True, "So far agreement with people is poor"),
        ("ab" * 25, ["abababbaba" * 5], "agrees_too_little", True, r"cannot stand in .*\(kappa 0.20\)"),
        ("abbb" * 20, ["aabb" * 20], "leans", True, "puts B's win rate 25 points higher than they do"),
        ("ab" * 30, ["aabb" * 15, "abba" * 15], "people_disagree", True, "make the criterion clearer"),
        ("b" * 30, ["b" * 25], "one_sided", False, "nearly always chose the same, and this judge agrees on 25 of 25"),
        ("t" * 8 + "b" * 22, ["b" * 24], "one_sided", True, "this judge agrees on 16 of 24 tasks"),
        ("abbba" + "b" * 25, ["aaaa" + "b" * 16], "too_few", True, r"is poor.* 16 of 20 tasks \(kappa 0.23\)"),
    ],
)
def test_one_sentence_says_whether_the_judge_can_stand_in(tmp_path, judge, people, finding, poor, words):
    result = labelled(tmp_path, judge, **dict(zip(("ann", "bo"), people, strict=False)))
    trust, sentence = result.verdicts["judge"].trust, trust_sentence(result, "judge")
    assert (trust.finding, trust.poor) == (finding, poor)
    assert re.search(words, sentence) and ". " not in sentence and f"Trust: {sentence}" in result.summary()


def test_a_kappa_of_a_fifth_reaches_the_banner_and_no_name_does(tmp_path):
    result = labelled(tmp_path, "ab" * 25, Annika="abababbaba" * 5, Bodil="abababbaba" * 5)
    trust = load_result(result.save()).verdicts["judge"].trust
    assert (trust.consensus.kappa, trust.between_people.value, trust.people) == (0.2, 1, ("Annika", "Bodil"))
    page, text = (write_report(result, tmp_path / name).read_text(encoding="utf-8") for name in ("r.html", "r.md"))
    for banner in (re.search(r'(?s)<header class="banner">.*?</header>', page)[0], text.partition("| Comparator")[0]):
        assert "cannot stand in for people" in banner and not re.search("Annika|Bodil", banner)
    assert headline(result) == "Inconclusive: the difference could be chance."
    assert "corrected by 2 people" in page


@needs_data
@pytest.mark.parametrize(("judge", "finding"), [("GPT-4", "stands_in"), ("ChatGPT", "too_few")])
def test_the_finding_on_llmbars_judges(tmp_path, judge, finding):
    pairs, gold = llmbar(judge)
    result = labelled(tmp_path, "".join(pair.marks for pair in pairs), gold="".join(gold))
    assert result.verdicts["judge"].trust.finding == finding
