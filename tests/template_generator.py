"""Random alert templates that parse. They avoid the differences that docs/alerting.md lists."""

import json
import random
from collections.abc import Callable

Choice = str | Callable[[], str]

TEXTS = [
    *("", "a", "Größe 日本 x", "it's a_b x-ray o.k..go 1st", "<a href='x'>&\"=\\", "l1\nl2\t\x01"),
    *("db.example.org:9100", "[::1]:80", "10.0.0.1:80", "::1", "a.b", "a.b:", "[a.b]:1", "a b+c/~"),
    *("12.5", "-3e7", "NaN", "1h30m", "-90s", "0"),
]
FLOATS = """0.0 -0.0 1.0 -1.5 0.5 2.5 59.9999 999.95 1024.0 1e3 123456.0 1234567.0 86399.5 1e21
    1e30 .001 0.00001234 1e-30 -3725.25 1709290800.123 0x1p-2 1_000.5""".split()
INTEGERS = "0 1 2 3 -1 7 42 -255 0x7f 0o17 017 0b11 1_000 'a' 'é' '\\n' 9007199254740993".split()
PATTERNS = ["a", "^.", ".$", "(.)(.)", "x*", r"(?P<w>\w+)", r"\b", "(?i)G|:.*", "", "[^a-z]+", "("]
REPLACEMENTS = ["", "-", "$1", "${2}$1", "$1x", "<$w>", "$$", "$0$0", "$"]
LAYOUT_PARTS = """2006 06 01 1 Jan January Janet 02 2 _2 __2 002 Mon Monday Month 15 03 3 04 4 05 5
    PM pm MST Z07:00 -0700 -07:00:00 Z07 .000 .999 ,00 .999999999 _2006 T at""".split()
TIME_FIELDS = """Unix UnixMilli UnixMicro Year Month Day Hour Minute Second Nanosecond Weekday
    YearDay IsZero String UTC Month.String""".split()
DURATION_FIELDS = "Hours Minutes Seconds Milliseconds Microseconds Nanoseconds Abs String".split()
HUMANIZERS = [f"humanize{kind}" for kind in ("", "1024", "Duration", "Percentage", "Timestamp")]
TEXT_FUNCTIONS = """title toUpper toLower stripPort stripDomain graphLink tableLink urlQueryEscape
    html js urlquery""".split()


class TemplateGenerator:
    """A method returns an operand of its type. `query` must give the same samples at any time."""

    def __init__(self, rng: random.Random, query: str) -> None:
        self.rng, self.query = rng, f"(query {json.dumps(query)} | sortByLabel `id`)"
        self.depth = 0

    def pick(self, *choices: Choice) -> str:
        """Choices that recurse are callables. Deep down, only the others are taken."""
        plain = [choice for choice in choices if isinstance(choice, str)]
        choice = self.rng.choice(plain if self.depth > 4 and plain else choices)
        self.depth += 1
        made = choice if isinstance(choice, str) else choice()
        self.depth -= 1
        return made

    def call(self, function: str, *arguments: str) -> str:
        if arguments and self.rng.random() < 0.4:
            return f"({arguments[-1]} | {' '.join([function, *arguments[:-1]])})"
        return f"({' '.join([function, *arguments])})"

    def quoted(self, texts: list[str]) -> str:
        text = self.rng.choice(texts)
        is_raw = text.isprintable() and self.rng.random() < 0.3
        return f"`{text}`" if is_raw else json.dumps(text, ensure_ascii=self.rng.random() < 0.5)

    def sample(self) -> str:
        return self.pick(f"(first {self.query})", f"(index {self.query} {self.rng.randrange(3)})")

    def text(self) -> str:
        pick, call = self.pick, self.call
        return pick(
            *[self.quoted(TEXTS)] * 3,
            pick("$labels.text", "$.Labels.text", "$labels.absent", "$labels.__name__"),
            pick("$externalLabels.zone", "$externalURL", "externalURL", "pathPrefix"),
            *[lambda: call(pick(*TEXT_FUNCTIONS), self.text())] * 3,
            *[lambda: call(pick(*HUMANIZERS), pick(self.number, self.number, self.integer))] * 2,
            lambda: call(pick(*HUMANIZERS), self.quoted(TEXTS[-8:])),
            *[self.printf] * 3,
            lambda: call(pick("print", "println", "html"), *self.several()),
            lambda: call(
                "reReplaceAll", self.quoted(PATTERNS), self.quoted(REPLACEMENTS), self.text()
            ),
            lambda: call("slice", "`abcdef`", *sorted(self.rng.sample("01367", 2))),
            lambda: call("index", "$labels", "`text`"),
            lambda: call("label", "`text`", self.sample()),
            lambda: call(f"{self.moment()}.Format", self.layout()),
        )

    def layout(self) -> str:
        parts = self.rng.choices(LAYOUT_PARTS, k=4)
        return json.dumps("".join(part + self.pick(" ", " ", ":", "-", "") for part in parts))

    def number(self) -> str:
        return self.pick(
            *[self.pick(*FLOATS)] * 3,
            *("$value", "$value", "$.Value"),
            lambda: self.call("value", self.sample()),
            lambda: self.call("parseDuration", self.quoted(TEXTS[-4:])),
        )

    def integer(self) -> str:
        return self.pick(
            *[self.pick(*INTEGERS)] * 4,
            lambda: self.call("len", self.pick(self.text, "$labels", self.query)),
        )

    def moment(self) -> str:
        base = f"(toTime {self.pick('0', '-1.5', '951782400', '1709298245.12', '$value')})"
        span = self.pick("1000", "6e10", "3600000000000", "-5", "(toDuration 604800)")
        return self.pick(
            base,
            base,
            f"({base}.{self.pick('Add', 'Round', 'Truncate')} {span})",
            f"({base}.AddDate {self.pick('0 1 0', '1 -14 31', '0 0 -1')})",
        )

    def duration(self) -> str:
        return self.pick(
            f"(toDuration {self.pick('0', '1.5e-6', '0.0123', '-90.5', '3600', '100000.25')})",
            lambda: f"({self.moment()}.Sub {self.moment()})",
            lambda: f"({self.duration()}.{self.pick('Round', 'Truncate')} 1e9)",
        )

    def truth(self) -> str:
        operand = self.rng.choice([self.text, self.number, self.integer])
        compare = self.pick("eq", "ne", "lt", "le", "gt", "ge")
        return self.pick(
            self.pick("true", "false"),
            *[lambda: self.call(compare, operand(), operand())] * 3,
            lambda: self.call("eq", operand(), operand(), self.plain()),
            lambda: self.call("not", self.plain()),
            lambda: self.call("match", self.quoted(PATTERNS), self.text()),
            lambda: f"({self.moment()}.{self.pick('Before', 'After', 'Equal')} {self.moment()})",
        )

    def plain(self) -> str:
        return self.pick(self.text, self.text, self.number, self.integer, self.truth)

    def several(self) -> list[str]:
        return [self.plain() for _ in range(self.rng.randrange(4))]

    def verb(self, letters: str) -> str:
        flags = "".join(flag for flag in "+-# 0" if self.rng.random() < 0.15)
        size = self.pick("", "", "1", "8", "12") + self.pick("", "", ".0", ".2", ".7", ".")
        letter = self.pick(*letters)
        # With a sharp sign, these print Go's source or keep a float's zeros.
        return "%" + (flags.replace("#", "") if letter in "vbxXd" else flags) + size + letter

    def printf(self) -> str:
        letters, operand = self.rng.choice(
            [
                *[("ffeEgGvsdxb", self.number)] * 3,
                *[("ddvxXoObcqUsf", self.integer)] * 2,
                *[("ssvqxXdf", self.text)] * 2,
                ("tvd", self.truth),
                ("vsq", lambda: "$labels"),
            ]
        )
        odd = ["%", "%%", "%[2]v %[1]v", "%[3]d", "%*d", "%.*f", "%v %v", "%T", "%#x", "%#v", "%!"]
        if self.rng.random() < 0.15:
            return self.call("printf", self.quoted(odd), self.integer(), *self.several()[:1])
        return self.call("printf", json.dumps(f"[{self.verb(letters)}]"), operand())

    def anything(self) -> str:
        return self.pick(
            *[self.plain] * 8,
            lambda: self.call(self.pick("and", "or"), self.plain(), *self.several()),
            lambda: self.moment() + self.pick("", *(f".{name}" for name in TIME_FIELDS)),
            lambda: self.duration() + self.pick("", *(f".{name}" for name in DURATION_FIELDS)),
            lambda: self.call("args", *self.several()) + self.pick("", ".arg0", ".arg2"),
            lambda: self.sample() + self.pick("", ".Labels", ".Value", ".Labels.id", ".Other"),
            lambda: self.pick("$", "$labels", "$externalLabels", "(safeHtml `<b>`)"),
        )

    def action(self, inside: str) -> str:
        return self.pick("{{", "{{ ", " {{- ") + inside + self.pick("}}", " }}", " -}}\n")

    def loop(self) -> str:
        act = self.action
        over = self.pick("$labels", self.query, "(args 1 `b` 2.5)", f"(slice {self.query} 0 0)")
        head, shown = self.rng.choice(
            [(over, "."), ("3", "."), (f"$e := {over}", "$e"), (f"$k, $e := {over}", "$k")]
        )
        jump = act(f"if {self.truth()}") + act(self.pick("break", "continue")) + act("end")
        otherwise = self.pick("", act("else") + "none")
        return f"{act(f'range {head}')}{act(shown)}{self.pick('', jump)},{otherwise}{act('end')}"

    def branch(self) -> str:
        act, word = self.action, self.pick("if", "with")
        parts = [act(f"{word} {self.plain()}"), act("."), self.statement()]
        if self.rng.random() < 0.4:
            parts += [act(f"else {word} $w := {self.plain()}"), act("$w")]
        return "".join([*parts, self.pick("", act("else") + "else"), act("end")])

    def statement(self) -> str:
        act = self.action
        return self.pick(
            self.pick("text ", " }} ", "{{/* note */}}", " {{- /* }} */ -}} ", act("$x")),
            *[lambda: act(self.anything())] * 8,
            lambda: act(f"$x {self.pick('=', ':=')} {self.plain()}") + act("$x"),
            lambda: act(f"template `show` {self.pick('', self.plain)}"),
            self.loop,
            self.branch,
        )

    def template(self) -> str:
        body = self.statement() + self.pick("", "", "", self.statement)
        start = "{{ $x := 0 }}" if "$x" in body else ""
        shown = self.pick("{{ define `show` }}", "{{ block `show` 1 }}") + "<{{ $ }}>{{ end }}"
        return start + body + (shown if "`show`" in body else "")
