"""`contains`."""

from .reference import AgainstReference


class Contains(AgainstReference):
    """An answer is right if the reference occurs in it."""

    name = "contains"
    measures = "Whether the answer contains the reference."

    def matches(self, answer: str, expected: str) -> bool:
        return expected in answer
