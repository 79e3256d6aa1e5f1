"""Functions that workers import by `ref`, as variants."""

import json


def short(question):
    return "Yes."


async def long(question):
    return f"A longer answer to {question}"


def echo(question, task, messages):
    return json.dumps({"question": question, "inputs": task.inputs, "messages": messages})


def in_language(question, language, tone="plain"):
    return f"{language}/{tone}: {question}"
