"""Templates that between them use all that pipit renders. They also seed the fuzzer."""

# These do what the templates of chat models do, each in one family's manner.
CHATS = [
    # A default system message, and turns between two markers.
    """{% if messages[0]['role'] != 'system' %}{{ '<s>system\nYou tend a lighthouse.</s>\n' }}\
{% endif %}{% for m in messages %}{{'<s>' + m['role'] + '\n' + m['content'] + '</s>' + '\n'}}\
{% endfor %}{% if add_generation_prompt %}{{ '<s>assistant\n' }}{% endif %}""",
    # A header with the date, trimmed contents, and a branch for tools that is never taken.
    """{{- bos_token }}
{%- if not today is defined %}
    {%- set today = strftime_now("%Y") if strftime_now is defined else "long ago" %}
{%- endif %}
{#- The system message has a place of its own. #}
{%- if messages[0].role == 'system' %}
    {%- set rules, messages = messages[0]['content'] | trim, messages[1:] %}
{%- endif %}
{{- "[year " + today + "]\\n" ~ rules }}
{%- if tools is not none %}{{ tools | tojson(indent=4) | wordwrap(1.5) }}{% endif %}
{%- for m in messages %}
    {%- if not (m.role == 'tool' or 'calls' in m) %}
        {{- '[' + m.role + ']\\n\\n'+ m['content'] | trim + eos_token -}}
    {%- endif %}
{%- endfor %}
""",
    # Thoughts are dropped from the turns before the last question.
    """{%- set seen = namespace(question=none) %}
{%- for m in messages[::-1] if m.content is string %}
  {%- if m.role == "user" and not m.content.startswith(('<r>', '<R>')) %}
    {%- set seen.question = messages|length - loop.index %}{% break %}
  {%- endif %}
{%- endfor %}
{%- for m in messages %}
  {%- set said = m.content %}
  {%- if '</t>' in said and loop.index0 < seen.question %}
    {%- set said = said.split('</t>')[-1].lstrip('\\n') %}
  {%- endif %}
  {{- m.role | upper ~ ': ' ~ said }}{{ '\\n' if not loop.last }}
{%- endfor %}
{%- if thinking is defined and thinking is false %}<t></t>{% endif %}""",
    # Tags on lines of their own, and a check that the roles take turns.
    """{% macro line(m, end=eos_token) %}
  {{ m.role | capitalize }}> {{ m.get('content', '') | replace('\\n', ' ') }}{{ end }}
{% endmacro %}
{{ messages | selectattr('role', 'equalto', 'system') | map(attribute='content') | join('; ') }}
{% for m in messages | rejectattr('role', 'in', ['system']) | list %}
  {% if (m.role == 'user') != (loop.index0 % 2 == 0) %}
    {{ raise_exception('The roles must take turns') }}
  {% endif %}
{{ line(m) if loop.nextitem is defined else line(m, end='?') }}
{% endfor %}""",
]

EXPRESSIONS = r"""
-7 // 2, 7 // -2, -7 % 3, 7 % -3, 6 // 3, true + true, +5, 'ab' * 2, 'ab' * -1
1 == true, 1 != '1', none == nothing, nothing == nil, [1, 'a'] == [1, 'a'], [1] == (1,)
{'a': 1, 'b': {'c': 2}} == {'b': {'c': 2}, 'a': 1}, {'a': 1} == {'a': 2}, () == ()
1 < 2, 2 <= 2, 'b' > 'ab', 'é' >= 'z', '' < 'a', not 1 > 2, not not 0
0 or 'x', 'x' and '', nothing or none, 0 and raise_exception('no'), not [] and not {}
'b' in 'abc', '' in '', 1 not in [1], 'role' in messages[0], 1 in nothing, 'x' in ('x', 'y')
'a' if 0 else 'b' if 1 else 'c', ('a' if 0) is defined, 'a' 'b' "c"
'\x41\u00e9\U0001F426\n\t\\\'\"\q\a\b\f\r\v', "}} %} #}"
'añb猫'[1], 'añb猫'[-1], 'añb猫'[::-1], 'abcdef'[1:-1:2], 'abc'[5:], 'abc'[-9:9], 'abc'[4]
[1, 2, 3][:-1], [1, 2, 3][2:0:-1], [[1, 2]].0.1, [1, 2,] + [3], (1, 2)[none:1], [1][true]
messages[0].nope is defined, none.x is defined, 'a'.role is defined, {'items': 1}['items']
' \u2003a\x1f\x85'.strip(), 'xxaxy'.strip('xy'), ' a '.lstrip(), ' a '.rstrip(), '\u200ba'.strip()
'a,b,,c'.split(','), ' a  b '.split(), ' a b c '.split(none, 1), 'a--b--c'.split('--', 1)
''.split(','), '-'.join(['a', 'b']), 'aB1'.upper(), 'aB'.lower(), '猫bc'.find('c'), 'a'.find('b')
'abc'.startswith('ab'), 'abc'.endswith(('x', 'bc')), 'a'.endswith('ba')
'aXa'.replace('a', 'bb'), 'aaa' | replace('a', '', 2)
'uSER'.title(), 'uSER' | title, 'tWO wORDS' | capitalize, none | upper, 5 | trim, '.a.' | trim('.')
{'a': 1}.get('b'), {'a': 1}.get('b', 2), {'a': 1}.keys() | list, {'a': 1}.values() | list
{'a': 1}.items() | list, {'a': 1} | items | list, nothing | items | list, dict(a=1, b=none)
'猫b' | length, nothing | length, {'a': 1} | count, 'ab' | list, [3, 4] | first, 'ab' | last
[] | first is defined, [1, 2] | reverse | list, 'ab' | reverse, [1, none] | join, 1 | string
nothing | default('x'), none | default('x'), '' | d('x', true), nothing | default
[0, 1, 2, 3] | select | list, [0, 1, 2, 3] | reject('odd') | list, [1, 2] | select('>', 1) | list
[' a', 'b '] | map('trim') | list, none | selectattr('a') | list, not [] | select
range(3) | list, range(1, 7, 2) | list, range(3, 0, -1) | list, range(0) | length
'"\\\n\x01é\x7f' | tojson, messages | tojson, strftime_now('%%') ~ strftime_now('')
1 is number, true is integer, true is boolean, 1 is true, 0 is false, 1 is float, 2 is even
nothing is iterable, none is iterable, {} is sequence, {} is mapping, [] is not mapping
1 is eq 1, 1 is ne(1), 1 is in [1], 1 is lt 2 and 2 is ge 2, nothing is undefined, range is defined
""".strip().splitlines()

STATEMENTS = [
    "{% set x = 1 %}{% for i in [1, 2] %}{{ x }}{% set x = x + i %}{{ x }}{% endfor %}"
    "{{ x }}{{ i }}",
    "{% for i in 'ab' %}{{ y }}{% if loop.first %}{% set y = 1 %}{% endif %}{{ y }}{% endfor %}",
    "{% for k, v in {'a': 1, 'b': 2}.items() %}{{ k }}{{ v }}{% endfor %}{% for k in {'z': 0} %}"
    "{{ k }}{% endfor %}{% for (a, b), c in [['xy', 1]] %}{{ b }}{% endfor %}",
    "{% for i in range(6) if i is odd %}{{ loop.index }}{{ loop.revindex }}{{ loop.revindex0 }}"
    "{{ loop['length'] }}{{ loop.previtem }}{{ loop.nextitem }};{% endfor %}",
    "{% for i in 'abc' %}{% for j in 'xyz' %}{% if j == 'y' %}{% continue %}{% endif %}"
    "{{ loop.index }}{% endfor %}{{ loop.index }}{% if i == 'b' %}{% break %}{% endif %}"
    "{% endfor %}{% for x in nothing %}x{% endfor %}",
    "{% if 0 %}a{% elif '' %}b{% elif 1 %}c{% else %}d{% endif %}",
    "{% set x | trim %} {% set y = 2 %}{{ y }} {% endset %}[{{ x }}{{ y }}]",
    "{% macro f(n, by=n) %}{{ by }}{{ g }}{{ i }}{{ f(n - 1) if n }}{% endmacro %}{% set g = 'g' %}"
    "{% for i in [1] %}{{ f(2, by='!') | length }}{{ f(1) }}{% endfor %}",
    "a\r\n  {% if 1 %}\r\nb\r  {# c #}\n {{ 'd\r\n' }}\n\t{%+ endif +%}\n\n",
    "{ {%- if 1 -%} \n } {{- 1 -}} \xa0 {#- -#} {{+ {'a': {'b': 2}}.a.b}} {% endif %} x\0",
]
