"""`exact-match`."""

from .reference import AgainstReference


class ExactMatch(AgainstReference):
    """An answer is right if it equals the reference."""

    name = "exact-match"
    measures = "Whether the answer equals the reference."

    def matches(self, answer: str, expected: str) -> bool:
        return answer == expected
