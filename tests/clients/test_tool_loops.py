"""Agent frameworks, told nothing but the address, answer a question that takes a tool."""

import asyncio

import agents
import openai
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from server import serve

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
QUESTION = "What is the temperature in Oslo right now?"
MOST_TURNS = 4

# Otherwise it would send each run to OpenAI.
agents.set_tracing_disabled(True)


@pytest.fixture(scope="module")
def address():
    with serve(GRANITE) as server:
        yield {"base_url": f"{server.url}/v1", "api_key": "unused"}


class Weather:
    def __init__(self):
        self.asked = []

    def tool(self):
        def get_temperature(city: str) -> str:
            """Gets the current temperature in a city."""
            self.asked.append(city)
            return f"It is 37.4 degrees Fahrenheit in {city}."

        return get_temperature

    def check(self, answer):
        print(answer)
        assert self.asked == ["Oslo"]
        assert "37.4" in answer


async def run_agent(agent, streams):
    if not streams:
        return (await agents.Runner.run(agent, QUESTION, max_turns=MOST_TURNS)).final_output
    run = agents.Runner.run_streamed(agent, QUESTION, max_turns=MOST_TURNS)
    events = [e.data async for e in run.stream_events() if e.type == "raw_response_event"]
    pieces = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "".join(pieces) == run.final_output
    return run.final_output


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
def test_the_openai_agents_sdk(address, api, streams):
    weather = Weather()
    agent = agents.Agent(
        name="forecaster",
        model=api(GRANITE, openai.AsyncOpenAI(**address)),
        model_settings=agents.ModelSettings(temperature=0),
        tools=[agents.function_tool(weather.tool())],
    )
    weather.check(asyncio.run(run_agent(agent, streams)))


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("responses", [False, True], ids=["chat", "responses"])
def test_langchain(address, responses, streams):
    weather = Weather()
    model = ChatOpenAI(
        model=GRANITE, temperature=0, streaming=streams, use_responses_api=responses, **address
    )
    state = create_agent(model, [weather.tool()]).invoke(
        {"messages": [("user", QUESTION)]}, {"recursion_limit": 2 * MOST_TURNS}
    )
    weather.check(state["messages"][-1].text)
