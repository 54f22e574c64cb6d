"""Chat templates give what Jinja gives, or are refused."""

import random

import pytest

from tests.generate.harness import INVALID, UNSUPPORTED, chat, drive, jinja_text
from tests.generate.templates import CHATS, EXPRESSIONS, STATEMENTS

CONVERSATIONS = [
    chat("Hello"),
    chat("", system=""),
    chat(" a\n{{ 1 }}\0\u3000", "<t>hm</t>\n\n猫 ", "<r>é", system="\tBe brief. "),
    chat("one", "<t>\n</t>two", "three", "<t>x</t>four", "five"),
]


def render(template, messages=CONVERSATIONS[0]):
    return drive([{"template": template, "messages": messages}])[0]


@pytest.mark.parametrize("template", CHATS, ids=range(len(CHATS)))
def test_chats(template):
    answers = drive({"template": template, "messages": each} for each in CONVERSATIONS)
    assert [a.get("text", a) for a in answers] == [jinja_text(template, c) for c in CONVERSATIONS]


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_expressions_and_statements():
    show = "{%% for v in [%s] %%}{{ v if v is undefined else v | tojson }};{%% endfor %%}"
    templates = [show % line for line in EXPRESSIONS] + STATEMENTS + ["", "{{ 1 + 2 * -4 }}"]
    answers = drive({"template": t, "messages": CONVERSATIONS[2]} for t in templates)
    for template, answer in zip(templates, answers, strict=True):
        assert answer.get("text", answer) == jinja_text(template, CONVERSATIONS[2]), template


def seeded_expression(choose, depth):
    atoms = "0 1 -2 3 true none nothing '' 'a' 'a,b' '\\x20é' [] [1,'a'] (2,) {'a':1} messages"
    forms = (
        "@+@ @-@ @*@ @//@ @%@ @~@ @==@ @!=@ @<@ @>=@ @_in_@ @_not_in_@ @_and_@ @_or_@ not_@ -@ (@) "
        "(@) (@) @_if_@ @_if_@_else_@ @[@] @[@:] @[::@] (@).a (@).role [@,@] @|length @|trim "
        "@|list @|first @|last @|join(@) @|default(@) @|string @|reverse @|select|list @|tojson "
        "@_is_defined @_is_none @_is_not_iterable @_is_sequence (@).split(@) (@).get(@)"
    )
    if depth == 0:
        return choose(atoms.split())
    first, *rest = choose(forms.split()).replace("_", " ").split("@")
    return first + "".join(seeded_expression(choose, choose(range(depth))) + part for part in rest)


def seeded_layout(choose):
    def tag(start, body, end):
        return start + choose(["", "", "-", "+"]) + body + choose(["", "", "-", "+"]) + end

    def gap():
        return "".join(
            choose([" ", " ", "\n", "\n", "\t", "x", "\r\n"]) for _ in choose(["", *"ab", "abc"])
        )

    tags = [
        choose([("{%", " set a = 1 ", "%}"), ("{#", " ", "#}"), ("{{", " 1 ", "}}")]) for _ in "abc"
    ]
    return gap() + "".join(tag(*each) + gap() for each in tags)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_seeded_templates_are_exact_or_refused(count=1000):
    choose = random.Random(0).choice
    templates = ["{{ " + seeded_expression(choose, 3) + " }}" for _ in range(count)]
    templates += [seeded_layout(choose) for _ in range(count // 3)]
    answers = drive({"template": t, "messages": CONVERSATIONS[0]} for t in templates)
    rendered = {t: a["text"] for t, a in zip(templates, answers, strict=True) if "text" in a}
    assert len(rendered) > len(templates) // 3
    for template, text in rendered.items():
        assert text == jinja_text(template, CONVERSATIONS[0]), template


def test_the_assistants_words_may_be_marked():
    assert render("a{% generation %}\n{{ 1 }}{% endgeneration %}b")["text"] == "a1b"


def test_contents_are_followed_to_the_prompt():
    template = "{% set c = messages[0].content %}<{{ c | trim + '|' ~ c[::-1].split('é')[0] }}>"
    assert render(template, chat(" aé猫b"))["quoted"] == ["aé猫b", "b猫"]


def test_a_long_chat_is_within_the_limits():
    template = """{% set all = namespace(text='') %}
        {% for m in messages %}{% set all.text = all.text + m.content | trim %}{% endfor %}
        {{- all.text }}"""
    assert render(template, chat(*["word " * 100] * 200))["text"] == ("word " * 100)[:-1] * 200
    assert render(CHATS[2], chat("long " * 200_000))["text"] == "USER: " + "long " * 200_000


FAILURES = [
    (
        "\n{{ 1 | wordcount }}",
        UNSUPPORTED,
        "line 2: pipit does not implement the filter 'wordcount'",
    ),
    ("{{ 1 is divisibleby 2 }}", UNSUPPORTED, "the test 'divisibleby'"),
    ("{{ 'a'.zfill(2) }}", UNSUPPORTED, "the method 'zfill'"),
    ("{{ lipsum() }}", UNSUPPORTED, "the function 'lipsum'"),
    ("{% include 'other' %}", UNSUPPORTED, "the tag 'include'"),
    ("{% raw %}{% endraw %}", UNSUPPORTED, "the tag 'raw'"),
    ("{% break %}", UNSUPPORTED, "the tag 'break'"),
    ("{% for a in [] %}{% else %}{% endfor %}", UNSUPPORTED, "a loop's 'else'"),
    ("{% for a in [1] %}{{ loop.depth }}{% endfor %}", UNSUPPORTED, "loop.depth"),
    ("{% set n = namespace() %}{% for a in [1] if n.a %}{% endfor %}", UNSUPPORTED, "condition"),
    ("{{ 1.5 }}", UNSUPPORTED, "numbers such as 1.5"),
    ("{{ 4 / 2 }}", UNSUPPORTED, "the operator /"),
    ("{{ 1 < 2 < 3 }}", UNSUPPORTED, "chained comparisons"),
    ("{{ 999999999999 * 999999999999 }}", UNSUPPORTED, "64 bits"),
    ("{{ messages }}", UNSUPPORTED, "printing for a list"),
    ("{{ 'é' | upper }}", UNSUPPORTED, "not ASCII"),
    ("{{ '\\101' }}", UNSUPPORTED, "the escape \\1"),
    ("{{ ''.__class__ }}", UNSUPPORTED, "the attribute '__class__'"),
    ("{{ messages[0].items is defined }}", UNSUPPORTED, "the attribute 'items'"),
    ("{{ 1 | tojson(indent=2) }}", UNSUPPORTED, "the argument 'indent'"),
    ("{{ strftime_now('%f') }}", UNSUPPORTED, "the time field %f"),
    ("{% set g = [1] | select %}{{ g | join }}{{ g | join }}", UNSUPPORTED, "a generator twice"),
    ("{{ 'a' * 999999999999 }}", UNSUPPORTED, "too much memory"),
    ("{% set a = 'a' * 99999 %}{{ a[50000:] + 'b' in a }}", UNSUPPORTED, "too many steps"),
    ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", UNSUPPORTED, "200 levels"),
    ("{{ " + "(" * 9999, INVALID, "a tag has no }}"),
    ("{{ " + "[" * 9999 + "]" * 9999 + " }}", UNSUPPORTED, "200 levels"),
    ("{{ 1" + " + 1" * 9999 + " }}", UNSUPPORTED, "200 levels"),
    ("{% if 1 %}" * 9999, UNSUPPORTED, "200 levels"),
    ("{% if 1 %}\n\nx", INVALID, "line 3: expected 'endif' before the end"),
    ("{{ 'a }}", INVALID, "no closing quote"),
    ("{# a", INVALID, "a comment has no #}"),
    ("{{ nothing.x }}", INVALID, "'nothing' is undefined"),
    ("{{ 'a' + unk_token }}", INVALID, "'unk_token' is undefined"),
    ("{{ raise_exception('No ' ~ messages[0].role) }}", INVALID, "rejects these messages: No user"),
]


def test_failures_name_their_cause():
    answers = drive({"template": row[0], "messages": CONVERSATIONS[0]} for row in FAILURES)
    for (template, status, words), answer in zip(FAILURES, answers, strict=True):
        assert words in answer.get("error", "") and answer["status"] == status, template[:80]
