"""Two AG2 agents, run over a suite and judged.

    OPENAI_API_KEY=... python examples/two_agents.py

MODEL and MODEL_URL choose another model, or another OpenAI-compatible server.
"""

import asyncio
import os
from pathlib import Path

from ag2 import Agent
from ag2.config import OpenAIConfig

from pairwise_workers import pairwise_judge, ref, run_pairwise

MODEL = OpenAIConfig(os.environ.get("MODEL", "gpt-4o-mini"), base_url=os.environ.get("MODEL_URL"), max_tokens=200)

brief = Agent("brief", "Answer in as few words as you can.", config=MODEL)
careful = Agent("careful", "Work the problem out step by step, and then give the answer.", config=MODEL)


async def main() -> None:
    result = await run_pairwise(
        Path(__file__).parent / "data" / "sums.jsonl",
        # The agents themselves would work too, but would run in this process only.
        variant_a=ref("two_agents:brief"),
        variant_b=ref("two_agents:careful"),
        variant_a_name="brief",
        variant_b_name="careful",
        comparators=[
            "contains",
            "fewer-tokens",
            pairwise_judge(MODEL, criterion="Which is right, and clear?", key="judge"),
        ],
        store_dir="runs",
    )
    print(result.summary())


if __name__ == "__main__":
    asyncio.run(main())
