"""Patterns for the tokens of preprocessed C."""

import re

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
CHARACTER = r"'(?:[^'\\\n]|\\.)*'"
NUMBER = r"\.?\d(?:[eEpP][+-]|'\w|[\w.])*"
WORD = r"(?:[^\W\d]|\$|\\[uU])(?:[\w$]|\\[uU])*"
OPERATOR = r"\.\.\.|<<=|>>=|\+\+|--|->|&&|\|\||<<|>>|[-+*/%&|^<>=!]=|\S"
LEXEME = re.compile(
    rf"(?P<line>^#.*)|(?P<string>(?:u8|[LuU])?{STRING})|(?P<character>(?:u8|[LuU])?{CHARACTER})"
    rf"|(?P<number>{NUMBER})|(?P<word>{WORD})|(?P<operator>{OPERATOR})",
    re.MULTILINE,
)
PRAGMA = re.compile(r"^#[ \t]*pragma[ \t]+(?=nomp\b)(.*)", re.MULTILINE)
