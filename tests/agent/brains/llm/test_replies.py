"""What the caller hears of a model's stream, and when."""

import asyncio
import itertools
import json

import pytest

from tests.agent.brains.llm.shop import FALLBACK, ORDER, Chat, outline, persona
from tests.support.chat import BREAK, DONE, finish, in_process, tool_call, words
from tests.support.rig import calling, instantly
from trunkline import Agent, Call
from trunkline.agent.brains.llm.reply.directions import without_directions

ANSWER = "It has shipped."
CALL = '{"name": "order_status", "arguments": {"order_id": "12"}}'


async def heard(*replies, **settings):
    return await Chat(in_process(*replies, **{"retries": 0} | settings)[0]).say()


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    "text",
    [
        f"<think>Hmm. Is it late? No.</think>\n\n{ANSWER}",
        f"<think>\n\n</think>\n\n{ANSWER}<|im_end|>",
        f"<Thinking>Say {{so}}. Be brief.</Thinking>{ANSWER}</s>",
        f"[THINK]Easy. Very.[/THINK]{ANSWER}",
        f"<seed:think>Easy. Very.</seed:think>{ANSWER}",
        f"<|channel>thought\nEasy. Very.<channel|>{ANSWER}",
        "<|channel|>analysis<|message|>Easy. Very.<|end|><|start|>assistant<|channel|>final"
        f"<|message|>{ANSWER}<|return|>",
        f"analysisEasy. Very.assistantfinal{ANSWER}",
        f"<|START_THINKING|>Easy.<|END_THINKING|><|START_RESPONSE|>{ANSWER}<|END_RESPONSE|>",
        f"Here is my thought process: Easy. Very. Here is my response: {ANSWER}",
        f"Okay, the user wants to know. I should say so.\n</think>\n\n{ANSWER}",
        f"{ANSWER} <think>Was that right? It never",
        f"Assistant: {ANSWER}<end_of_turn>",
        f"◁think▷Easy.◁/think▷{ANSWER}<|im_end|>\n<|im_start|>user\nThank you.",
        "*Takes a deep breath* _sighs_ It has [pause 2 seconds] shipped.",
        f"*checks the system* {ANSWER} *smiles*",
        f'{ANSWER} {{"mood": {{"is": "glad"}}}}',
    ],
)
@instantly
async def test_only_the_answer_is_spoken(text, size):
    assert await heard(words(text, size)) == [ANSWER]


@pytest.mark.parametrize(
    "text",
    [
        "It is <5 km away, or 3 > 2 [see the map](http://a.example).",
        "The analysis is done, and the user manual is enclosed.",
        "The customer wants it, you say.",
        "We open at *Smiles Dental*. (Checks are not accepted.) (Ends March 3rd.) Anything else?",
        "Press the button marked [Pause] now. *this is not refundable.* *fees apply to it*",
        "Use order_status (our tracker), or {curly} brackets.",
    ],
)
@instantly
async def test_an_answer_that_looks_like_markup_is_whole(text):
    assert " ".join(await heard(words(text, 2))) == text


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("(laughs) Of course.", "Of course."),
        ("Well, (short pause) yes.", "Well, yes."),
        ("Sure *chuckles warmly* I can.", "Sure I can."),
        ("[Transferring to billing] One moment.", "One moment."),
        ("(in a friendly tone) Hello.", "Hello."),
        ("One moment. (checks the order)", "One moment."),
        ("*clears throat* *pause* Hello.", "Hello."),
        ("Claro (risas), sí.", "Claro, sí."),
        ("It is five (including tax).", None),
        ("(Taxes not included)", None),
        ("You can *pause* it (you can pause it anytime).", None),
        ("*Important:* Bring it. *Not* Friday.", None),
        ("**Checking** Accounts are free (checking or savings).", None),
        ("[Our site](http://a.example) Has it.", None),
        ("(555) 123-4567", None),
    ],
)
def test_stage_directions_go_and_asides_stay(text, left):
    assert without_directions(text).strip() == (left or text)


@instantly
async def test_a_model_that_reasons_without_an_opening_tag_is_waited_for_from_then_on():
    first, later = "The user asks. So.</think>Yes.", "Easy. Say no.</think>No. Never."
    replies = words(first), tool_call("order_status", ORDER), words(later), words("Plain. Too.")
    chat = Chat(in_process(*replies)[0])
    assert [await chat.say() for _ in range(3)] == [["Yes."], ["No.", "Never."], ["Plain.", "Too."]]


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    "call",
    [
        f"<tool_call>\n{CALL}\n</tool_call>",
        CALL,
        f"```json\n{CALL}\n```",
        '<|python_tag|>{"name": "order_status", "parameters": {"order_id": "12"}}<|eom_id|>',
        json.dumps({"type": "function", "function": {"name": "order_status", "arguments": ORDER}}),
        f"[TOOL_CALLS][{CALL}]",
        f"[TOOL_CALLS]order_status[ARGS]{ORDER}",
        f"<function=order_status>{ORDER}</function>",
        "<tool_call><function=order_status>\n<parameter=order_id>\n12\n</parameter>\n</function>"
        "</tool_call>",
        '[order_status(order_id="12")]',
        '`order_status(order_id="12")`',
        'print(default_api.order_status(order_id="12"))',
        f"functions.order_status({ORDER})",
        f"Action: order_status\nAction Input: {ORDER}",
        '{"name": "order_status", "order_id": "12"}',
        '{"name": "order_status", "params": {"order_id": "12"}}',
        f"[The tool order_status was run with {ORDER}. Its result: lost] It is lost.",
        "```tool_code\nprint(order_status(order_id='12'))\n```",
        f"<|channel|>commentary to=functions.order_status<|message|>{ORDER}<|call|>",
        "<\uff5ctool▁calls▁begin\uff5c><\uff5ctool▁call▁begin\uff5c>order_status"
        f"<\uff5ctool▁sep\uff5c>{ORDER}<\uff5ctool▁call▁end\uff5c><\uff5ctool▁calls▁end\uff5c>",
    ],
)
@instantly
async def test_a_tool_call_that_comes_as_text_is_run_and_not_spoken(call, size):
    servers, requests = in_process(words(f"Let me check. {call}", size), words(ANSWER))
    assert await Chat(servers).say() == ["Let me check.", ANSWER]
    (_, before, (role, note)) = outline(requests[1])
    assert (before, role) == (("assistant", "Let me check."), "user") and "12 has shipped" in note


@pytest.mark.parametrize(
    "text",
    [
        "<tool_call>order_status<arg_key>order_id</arg_key></tool_call>",
        CALL[:-9],
        'order_status("12")',
        '<invoke name="verify"></invoke>',
        '{"name": "other", "parameters": {}}',
        "<function=verify>" + "<parameter=a>b</parameter>" * 60,
    ],
)
@instantly
async def test_a_tool_call_that_cannot_be_read_is_a_failure(text):
    assert await heard(words(text)) == [
        "<the LLM wrote a tool call as text, which could not be read>"
    ]


@instantly
async def test_a_call_that_the_model_only_thought_of_is_not_run():
    chat = Chat(in_process(words(f"<think>Perhaps {CALL}?</think>{ANSWER}"))[0])
    assert (await chat.say(), chat.turns[-1].tools) == ([ANSWER], [])


@pytest.mark.parametrize(
    "text", ['I would run: order_status(order_id="12") Shall I?', "I could use verify() for that."]
)
@instantly
async def test_a_call_that_is_only_spoken_of_is_neither_run_nor_spoken(text):
    chat = Chat(in_process(words(text))[0])
    assert "(" not in "".join(await chat.say()) and not chat.turns[-1].tools


@instantly
async def test_a_refusal_is_spoken():
    reply = [{"content": None, "refusal": "I cannot "}, {"refusal": "help with that."}]
    assert await heard(reply) == ["I cannot help with that."]


@pytest.mark.parametrize(
    ("opening", "step", "what"),
    [
        ([], {"reasoning_content": "Hmm. "}, "only reasoned"),
        ([], {"content": [{"type": "thinking", "thinking": "Hmm. "}]}, "only reasoned"),
        (words("<think>"), {"content": "Hmm. "}, "only reasoned"),
        ([], {}, "said nothing"),
        ([], {"content": "\n"}, "said nothing"),
        ([], {"content": "."}, "said nothing"),
        (tool_call("verify", ""), tool_call("verify", "  ")[1], "said nothing"),
        ([], ": keep-alive\n\n", "said nothing"),
    ],
)
@instantly
async def test_a_stream_of_nothing_to_say_runs_out_of_time(opening, step, what):
    endless = itertools.chain(opening, itertools.cycle([step, 0.1]))
    chat = Chat(in_process(endless, retries=0)[0])
    assert (await chat.say(), chat.times_s) == ([f"<the LLM {what} for 8 s>"], [8])


@pytest.mark.parametrize("tail", ["You will be charged 1", "You will be charged 1."])
@pytest.mark.parametrize(
    "ending",
    [
        BREAK,
        finish("length"),
        finish("content_filter"),
        finish("error"),
        'data: {"error": "x"}\n\n',
    ],
)
@instantly
async def test_a_broken_off_sentence_is_never_spoken(tail, ending):
    said, mark, *error = await heard([*words(f"Done. {tail}"), 1, ending])
    assert (said, mark) == ("Done.", "<cut off>")
    assert bool(error) == (ending != finish("length"))  # whole sentences may end at a limit


@instantly
async def test_without_a_reason_for_finishing_the_text_must_show_its_end():
    assert await heard([*words("It is 4521."), DONE]) == ["It is 4521."]
    assert (await heard([*words("It is 45"), DONE]))[0] == "<cut off>"
    assert (await heard([*tool_call("order_status", ""), DONE]))[0] == "<cut off>"
    assert await heard([*words("It is 45"), finish("stop")]) == ["It is 45"]


@instantly
async def test_a_reply_that_broke_before_a_word_was_spoken_is_asked_for_again():
    assert await heard([*words("It is 1"), BREAK], words(ANSWER), retries=1) == [ANSWER]
    cut_call = [*tool_call("order_status", ORDER)[:2], finish("length")]
    chat = Chat(in_process(cut_call, words(ANSWER), fallback=FALLBACK)[0])
    assert (await chat.say(), chat.turns[-1].tools) == ([ANSWER], [])


@instantly
async def test_a_turn_that_was_cut_off_is_marked_and_apologised_for():
    servers, _ = in_process(lambda request: [*words("Done. You will be charged 1"), BREAK])
    async with calling(persona(servers)) as call:
        await call.say("Book it.", then_s=9)
    assert call.texts[-1].startswith("Done. Sorry, something went wrong")
    assert [turn.cut_off for turn in call.turns] == [False, False, True]


@instantly
async def test_a_finished_sentence_is_spoken_while_the_model_pauses():
    reply = [*words("We open at nine."), 4, *words(" It is $1."), 4, *words("50. See Dr.")]
    chat = Chat(in_process([*reply, 4, *words(" Lee."), finish("stop"), 60, DONE])[0])
    assert await chat.say() == ["We open at nine.", "It is $1.50.", "See Dr. Lee."]
    assert chat.times_s == [0.25, 8, 12]


@instantly
async def test_a_long_first_sentence_starts_at_its_first_clause():
    first, rest = "I have found your order in our system,", " and it will leave our warehouse"
    chat = Chat(in_process([*words(first + rest), 2, *words(f" today. {first}{rest} too.")])[0])
    assert await chat.say() == [first, f"{rest} today.".strip(), f"{first}{rest} too."]
    assert chat.times_s == [0, 2, 2]


@pytest.mark.parametrize("unit", ["Hello there. ", "a", " ", '{"a": ', "<", "*", "(", "1,"])
@instantly
async def test_a_huge_delta_is_cut_short(unit):
    pieces = await heard([{"content": unit * (1_000_000 // len(unit) // 2)}])
    assert "<cut off>" in pieces[-2:] and len("".join(pieces)) < 9000


@pytest.mark.parametrize(
    ("before", "heard"), [("I will look.", "I will look."), ("", "Let me see.")]
)
@instantly
async def test_a_tools_filler_is_only_for_a_model_that_said_nothing(before, heard):
    def model(request):
        told = request["messages"][-1]["role"] == "tool"
        return words(ANSWER) if told else words(before) + tool_call("order_status", ORDER)

    async with calling(persona(in_process(model)[0])) as call:
        await call.say("Where is it?", then_s=5)
    assert call.texts[-1] == f"{heard} {ANSWER}"


@pytest.mark.parametrize(
    ("before", "tool", "arguments", "heard"),
    [
        ("Goodbye.", "hang_up", "", "Goodbye."),
        ("", "hang_up", "{}", "Bye now."),
        ("I will book it.", "book", "{}", "I will book it. Bye now."),
    ],
)
@instantly
async def test_there_is_one_goodbye_and_a_last_result_is_told(before, tool, arguments, heard):
    agent = Agent()

    @agent.tool
    async def book(call: Call) -> str:
        await call.hang_up()
        return "Code 7"

    def model(request):
        told = request["messages"][-1]["role"] == "tool"
        return words("Bye now.") if told else words(before) + tool_call(tool, arguments)

    async with calling(persona(in_process(model)[0], agent, may_hang_up=True)) as call:
        await call.say("That is all.")
        await asyncio.wait([call.running])
    assert call.texts[-1] == heard
