"""The variants of the sample runs, which name this module. They call whatever OPENAI_BASE_URL names."""

from ag2 import Agent
from ag2.config import OpenAIConfig


def brief():
    return Agent("brief", config=OpenAIConfig("brief"))


def wordy():
    return Agent("wordy", config=OpenAIConfig("wordy"))
