"""A LangGraph app against a Pydantic AI agent. Each is wrapped in a function that takes the conversation.

    pip install langgraph langchain-openai "pydantic-ai-slim[openai]"
    cd examples
    pairwise run data/sums.jsonl --variant-a frameworks:langgraph_app --variant-b frameworks:pydantic_ai_agent \\
        --comparator contains

Both read OPENAI_API_KEY, and OPENAI_BASE_URL if you use a server of your own.
"""

from functools import cache
from typing import Any

MODEL = "gpt-4o-mini"
PROMPT = "Answer the sum. Use the tool."


def multiply(left: int, right: int) -> int:
    """Multiply two whole numbers."""
    return left * right


@cache
def _graph() -> Any:
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = ChatOpenAI(model=MODEL, max_retries=0).bind_tools([multiply])  # The run does the retrying.

    def think(state: MessagesState) -> dict[str, Any]:
        return {"messages": [model.invoke([("system", PROMPT), *state["messages"]])]}

    graph = StateGraph(MessagesState).add_node("think", think).add_node("tools", ToolNode([multiply]))
    return (
        graph.add_edge(START, "think")
        .add_conditional_edges("think", tools_condition)
        .add_edge("tools", "think")
        .compile()
    )


def langgraph_app(messages: list[dict[str, Any]]) -> Any:
    """It blocks, which is fine. The state that it returns has the answer and this turn's tool calls."""
    return _graph().invoke({"messages": messages})


@cache
def _agent() -> Any:
    from pydantic_ai import Agent

    return Agent(f"openai-chat:{MODEL}", instructions=PROMPT, tools=[multiply])


async def pydantic_ai_agent(messages: list[dict[str, Any]]) -> Any:
    """Pydantic AI has messages of its own, so the earlier turns are put into that form."""
    from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart

    history = [
        ModelRequest([UserPromptPart(said["content"])])
        if said["role"] == "user"
        else ModelResponse([TextPart(said["content"])])
        for said in messages[:-1]
        if said["role"] in ("user", "assistant") and said["content"]
    ]
    return await _agent().run(messages[-1]["content"], message_history=history)
