"""Runs the driver, and Jinja itself with the settings that transformers gives it."""

import json
import subprocess
from datetime import datetime
from pathlib import Path

import jinja2.ext
import jinja2.sandbox

DRIVER = Path("tests/generate/driver").resolve()
INVALID, UNSUPPORTED = 1, 2


def drive(requests):
    lines = "".join(json.dumps(request, default=str) + "\n" for request in requests)
    done = subprocess.run([DRIVER], input=lines, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def chat(*contents, system=None):
    """The user and the assistant take turns."""
    turns = [{"role": ["user", "assistant"][i % 2], "content": c} for i, c in enumerate(contents)]
    return [{"role": "system", "content": system}] * (system is not None) + turns


def reject(message):
    raise jinja2.TemplateError(message)


_jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols]
)
_jinja.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
_jinja.globals |= {
    "raise_exception": reject,
    "strftime_now": lambda form: datetime.now().astimezone().strftime(form),
    "tools": None,
    "documents": None,
    "add_generation_prompt": True,
}


def jinja_text(template, messages, bos_token="<s>", eos_token="</s>"):
    tokens = {"bos_token": bos_token, "eos_token": eos_token}
    return _jinja.from_string(template).render(messages=messages, **tokens)
