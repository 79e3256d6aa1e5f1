"""A `[variants.NAME]` table of a run file."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

Form = Literal["answers", "code", "endpoint", "model"]
PATH_KEYS = ("prompt", "answers")
_KEYS: dict[Form, set[str]] = {
    "answers": {"answers"},
    "code": {"ref", "kwargs", "template"},
    "endpoint": {"url", "body", "answer", "headers", "header_env", "template"},
    "model": {"model", "url", "prompt", "system", "template"},
}


class VariantTable(BaseModel):  # type: ignore[no-redef]  # pydantic's plugin for mypy has a **kwargs of its own.
    """Any other key is a setting of the model, such as `temperature`."""

    model_config = ConfigDict(frozen=True, extra="allow")

    answers: str | None = None
    ref: str | None = None
    kwargs: dict[str, Any] = {}
    model: str | None = None
    prompt: str | None = None
    """A file. `system` is the text itself."""
    system: str | None = None
    url: str | None = None
    template: str | None = None
    body: dict[str, Any] | None = None
    answer: str | None = None
    headers: dict[str, str] = {}
    header_env: dict[str, str] = {}

    @property
    def form(self) -> Form:
        if self.answers is not None or self.ref is not None:
            return "code" if self.answers is None else "answers"
        return "endpoint" if self.url is not None and self.model is self.prompt is self.system is None else "model"

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        given = self.model_fields_set - set(self.model_extra or () if self.form == "model" else ())
        if strays := sorted(given - _KEYS[self.form]):
            what = {"answers": "answers", "code": "ref", "endpoint": "a url and no model", "model": "a model"}[
                self.form
            ]
            raise ValueError(
                f"{strays[0]!r} does not go with {what}. Its keys are {', '.join(sorted(_KEYS[self.form]))}"
            )
        if self.prompt is not None and self.system is not None:
            raise ValueError("give the prompt as a file (prompt) or as text (system), and not both")
        return self
