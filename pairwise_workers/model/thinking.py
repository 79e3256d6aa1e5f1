"""Telling a model's `<think>` text from its answer, and both from an answer that only speaks of such tags."""

import re

_TAG = re.compile(r"<(/?)think(?:ing)?>", re.I)
_CODE = r"^[ ]{0,3}(?P<fence>`{3,}+|~{3,}+)[^`\n]*+\n(?s:.*?)(?:^[ ]{0,3}(?P=fence)|\Z)|^(?:[ ]{4}|\t).*|`[^`\n]+`"
_CODE_OR_TAG = re.compile(rf"{_CODE}|(?P<tag><(?P<closes>/?)think(?:ing)?>)", re.I | re.M)
_CLOSING = re.compile(r"(?<!`)</think(?:ing)?>|</think(?:ing)?>(?!`)", re.I)

# What stands before or after a tag that is a word of a sentence.
_LINE_START = re.compile(r"(?:\A|\n) {0,3}\Z")
_QUOTE = re.compile("[\"'(\u2018\u201c]\\Z")
_WORD = re.compile(r"[\w,:] \Z")
_SENTENCE_GOES_ON = re.compile("[.,;:!?)\"'\u2019\u201d]| [a-z(]|\\s*\\Z")
_SPOKEN_OF = re.compile(r" (?:tags?|blocks?|tokens?|elements?|is|and|or|marks|opens|closes|starts|ends)\b")
_SENTENCE = re.compile(r"\n|\w[.!?\u3002](?!\.)")


def without_thinking(text: str) -> str:
    """The text less its thinking. One that has none comes back unchanged, to the last space."""
    if not _TAG.search(text):
        return text
    source, kept = text.lstrip(), []
    start = at = 0
    is_first = True
    while found := _CODE_OR_TAG.search(source, at):
        at = found.end()
        if not found["tag"]:
            continue
        before = source[max(start, found.start() - 5) : found.start()]
        if found["closes"]:
            # A chat template can write the opening tag itself, so that the reply holds only the closing one.
            end = at if is_first and not _is_mentioned(before, source, at) else None
        elif (end := _end_of_block(before, source, at)) is not None:
            kept.append(source[start : found.start()])
        if end is not None:
            while source[end : end + 1].isspace():
                end += 1
            start = at = end
        is_first = False
    return "".join([*kept, source[start:]]).strip() if start else text


def _is_mentioned(before: str, text: str, at: int) -> bool:
    in_sentence = _QUOTE.search(before) or _WORD.search(before)
    return bool(_SPOKEN_OF.match(text, at) or (in_sentence and _SENTENCE_GOES_ON.match(text, at)))


def _end_of_block(before: str, text: str, at: int) -> int | None:
    """Where the thinking ends that an opening tag begins, or None if the tag begins none."""
    if _SPOKEN_OF.match(text, at):
        return None
    if _LINE_START.search(before):
        closing = _CLOSING.search(text, at)
        return closing.end() if closing else len(text)  # A reply that was cut off never closes its block.
    if _QUOTE.search(before) or _is_mentioned(before, text, at):
        return None
    # Within a line, "<think>...</think>" is as likely an example. Thinking is told from one by holding a sentence.
    following = _TAG.search(text, at)
    return following.end() if following and following[1] and _SENTENCE.search(text, at, following.start()) else None
