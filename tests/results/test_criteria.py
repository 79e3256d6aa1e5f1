"""Labels belong to a criterion, a person and the answers that were shown. All of them here are synthetic."""

from pairwise_workers.model.spec import Inputs


def judged_by(**criteria):
    comparators = {key: {"criterion": text, "model": "judge-model"} for key, text in criteria.items()}
    return Inputs.model_validate({"provenance": {"comparators": comparators | {"shorter": {"measures": "Length."}}}})
