"""Everything that a user can say about how files are read."""

import os
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ..model.options import explain


class ReadOptions(BaseModel):
    """A `*_field` is a column name, a dotted path, or several of them with commas: the first that a file has."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    format: str | None = Field(default=None, description="The format of both sides, or 'A,B'. Detected if unset.")
    id_field: str | None = Field(default=None, description="The column or span attribute that holds the task id.")
    input_field: str | None = Field(default=None, description="The column or span attribute that holds the question.")
    output_field: str | None = Field(default=None, description="The column or span attribute that holds the answer.")
    reference_field: str | None = Field(default=None, description="The column that holds the reference answer.")
    a_field: str | None = Field(default=None, description="In one file with both variants: the column of A's answer.")
    b_field: str | None = Field(default=None, description="In one file with both variants: the column of B's answer.")
    context_field: tuple[str, ...] = Field(default=(), description="Further columns to show the judge.")
    keep_thinking: bool = Field(default=False, description="Take `<think>` text for part of the answer.")
    ignore_images: bool = Field(default=False, description="Send no image to a judge or a variant.")
    variant_field: str | None = Field(
        default=None, description="The column or span attribute that names a record's variant."
    )
    a_value: str | None = Field(default=None, description="The variant to take as A, by name or as '#1'.")
    b_value: str | None = Field(default=None, description="The variant to take as B, by name or as '#2'.")
    suite_id_field: str | None = Field(default=None, description="The suite's column of task ids.")
    suite_input_field: str | None = Field(default=None, description="The suite's column of questions.")
    reference_file: str | None = Field(default=None, description="A file of reference answers to the suite's tasks.")
    pair_by: Literal["id", "input", "position"] | None = Field(
        default=None, description="What makes a pair. If unset: the id, or identical input where there are no ids."
    )
    encoding: str | None = Field(
        default=None, description="The encoding of text that is not Unicode. Detected if unset."
    )
    sheet: str | None = Field(default=None, description="The sheet to read from a workbook.")
    epoch: int | Literal["all"] = Field(default=1, description="The epoch to read from an Inspect log, or 'all'.")
    skip_bad_records: bool = Field(
        default=False, description="Leave out broken records and list them, instead of stopping."
    )

    @field_validator("context_field", mode="before")
    @classmethod
    def _listed(cls, names: object) -> object:
        return (names,) if isinstance(names, str) else names

    @field_validator("reference_file", mode="before")
    @classmethod
    def _path(cls, path: object) -> object:
        return os.fspath(path) if isinstance(path, os.PathLike) else path

    @field_validator("epoch", mode="before")
    @classmethod
    def _an_epoch(cls, epoch: object) -> object:
        text = str(epoch).strip().lower().removesuffix(".0")
        if text != "all" and not (text.isdecimal() and int(text) >= 1):
            raise ValueError("give a number from 1, or 'all'")
        return text

    @field_validator("format")
    @classmethod
    def _one_spelling(cls, name: str | None) -> str | None:
        return name and name.lower().replace("_", "-")

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        """Like the constructor, with our own error."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise explain(error, "Reading options", cls.model_fields) from None
