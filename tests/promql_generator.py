"""Random PromQL over the series of test_promql_differential.py, in the language of Prometheus 3.12.

Sums may differ in their last digits, so whatever turns a last digit into another answer, such as
floor, a comparison or a division, is given only what `exact` makes.
"""

FEATURES = (
    "promql-experimental-functions,promql-binop-fill-modifiers,promql-duration-expr,"
    "promql-extended-range-selectors"
)

EXACT_OVER_TIME = """changes resets idelta absent_over_time count_over_time first_over_time
    last_over_time max_over_time min_over_time present_over_time sum_over_time""".split()
TIMES_OVER_TIME = [f"ts_of_{which}_over_time" for which in "first last max min".split()]
SMOOTH_OVER_TIME = """rate increase delta irate deriv avg_over_time stddev_over_time
    stdvar_over_time""".split()
EXACT_FUNCTIONS = "abs absent ceil floor round sgn sort sort_desc".split()
DATE_FUNCTIONS = "day_of_month day_of_week day_of_year days_in_month hour minute month year".split()
MATH_FUNCTIONS = """acos acosh asin asinh atan atanh cos cosh deg exp ln log10 log2 rad sin sinh
    sqrt tan tanh""".split()
HISTOGRAM_FUNCTIONS = [f"histogram_{part}" for part in "avg count stddev stdvar sum".split()]
OFFSETS = ("47s", "-1m", "290", "(1m / 4)")
COMPARISONS = "== != < <= > >=".split()


class Generator:
    """A method returns one expression. Choices that recurse are lambdas, so only one is built."""

    def __init__(self, rng, first_second):
        self.rng, self.first_second = rng, first_second

    def pick(self, *choices):
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def selector(self, *names):
        name = self.pick(*(names or ("c_total", "c_total", "g", "g", "g", "h", "mixed")))
        matcher = self.pick(
            *[""] * 6, '{job="a"}', '{instance=~"1|2"}', '{job!="a",instance!~"3"}', '{no=""}'
        )
        rare = ('{__name__=~"g|c_total",job="a"}', '{"dotted.name","k.8"=~"é.*"}', "l_bucket", "no")
        return self.pick(*rare) if not names and self.rng.random() < 0.08 else name + matcher

    def offset(self):
        return self.pick(*[""] * 5, *(f" offset {by}" for by in OFFSETS))

    def modifiers(self):
        at = self.pick(*[""] * 12, " @ start()", " @ end()", f" @ {self.first_second + 600}.5")
        return self.pick(at + self.offset(), self.offset() + at)

    def stored(self, *names):
        return self.selector(*names) + self.modifiers()

    def window(self, depth, *names, may_pin=True):
        width = self.pick("15s", "40s", "1m30s", "2m", "10m", "75", "2 * 1m", "step() + 1m")
        if depth == 0 or self.pick(True, False):
            return f"{self.selector(*names)}[{width}]{self.modifiers()}"
        modifiers = self.modifiers() if may_pin else self.offset()
        return f"({self.exact(depth - 1)})[{width}:{self.pick('', '10s', '33s')}]{modifiers}"

    def unpinned(self, depth):
        """Prometheus 3.12 finds nothing in a pinned subquery if the call depends on the step."""
        return self.window(depth, may_pin=False)

    def scalar(self):
        return self.pick(
            *"0 0.5 1 2 2 7.25 0x10 1e1 (-3) NaN Inf 1m".split(),
            'scalar(g{job="a",instance="1"})',
            "(time() % 7)",
            lambda: f"({self.pick('start', 'end', 'range', 'step')}() % 7)",
            lambda: f"(3 {self.pick(*'+-*%^')} 2)",
            lambda: f"(time() % 3 {self.pick(*COMPARISONS)} bool 1)",
        )

    def fraction(self):
        return self.pick("0", "0.25", "0.5", "0.9", "0.99", "1", "(pi() / 4)", self.scalar)

    def labels(self):
        return self.pick("()", "(job)", "(instance)", "(job, instance)", "(le)", "(__name__)")

    def grouping(self):
        return self.pick("", f"by {self.labels()}", f"without {self.labels()}")

    def matching(self):
        one_to_one = ("", "", "on (job, instance)", "ignoring (le)")
        return self.pick(*one_to_one * 2, f"{self.pick('on', 'ignoring')} {self.labels()}")

    def binary(self, left, operator, right):
        fill = self.pick(*[""] * 8, "fill (0)", "fill_left (1)", "fill_right (2)")
        # With a group modifier, Prometheus 3.12 leaves out some steps of fill_left.
        group_fill = self.pick("", "", "", "fill_right (2)")
        on = f"{operator} {self.pick('on (job)', 'ignoring (instance, le)')}"
        return self.pick(
            f"({left} {operator} {self.matching()} {fill} {right})",
            f"({left} {operator} {self.matching()} {fill} {right})",
            f"({left} {on} group_left () {group_fill} max by (job) ({right}))",
            f"(count by (job) ({left}) {on} group_right () {group_fill} {right})",
            f"({left} {operator} on (job, instance) group_left (version) target_info)",
            f"({left} {operator} {self.scalar()})",
            f"({self.scalar()} {operator} {right})",
        )

    def ranked(self, inner):
        """Ties may go either way, so this hides which series were chosen."""
        by, k = f"by {self.labels()}", self.pick("1", "2", "2", "5", self.scalar)
        return self.pick(
            f"sum {by} ({self.pick('topk', 'bottomk')} {by} ({k}, {inner}))",
            f"count {by} (limitk {by} ({k}, {inner}))",
            f"{self.pick('topk', 'bottomk', 'limitk')}(100, {inner})",
            f"(limit_ratio(0.25, {inner}) or limit_ratio(-0.75, {inner}))",
        )

    def keeping_values(self, make, depth):
        """What neither rounds values nor jumps with them."""
        pick, inner = self.pick, make(depth - 1)
        return pick(
            lambda: f"{pick('sum', 'count', 'group', 'min', 'max')} {self.grouping()} ({inner})",
            lambda: f"({inner} {pick('and', 'or', 'unless')} {self.matching()} {make(depth // 2)})",
            lambda: self.binary(inner, pick("+", "-"), make(depth // 2)),
            lambda: f"clamp({inner}, {self.scalar()}, 20)",
            lambda: f"{pick('clamp_min', 'clamp_max')}({inner}, {self.scalar()})",
            lambda: f"({pick(*'--+')}{inner})",
            f'label_replace({inner}, "{pick("job", "new", "new")}", "x$1", "job", "(a)")',
            f'label_join({inner}, "{pick("instance", "new")}", "-", "job", "instance")',
            f'{pick("sort_by_label", "sort_by_label_desc")}({inner}, "instance")',
        )

    def exact(self, depth):
        if depth == 0:
            return self.stored()
        pick, inner = self.pick, self.exact(depth - 1)
        comparison = pick(*COMPARISONS) + pick("", " bool")
        return pick(
            *[lambda: self.keeping_values(self.exact, depth)] * 4,
            *[lambda: f"{pick(*EXACT_OVER_TIME)}({self.window(depth)})"] * 3,
            *[lambda: self.binary(inner, comparison, self.exact(depth // 2))] * 2,
            lambda: self.binary(self.stored(), pick("*", "%"), self.stored()),
            lambda: f"{pick(*EXACT_FUNCTIONS)}({inner})",
            lambda: f"round({inner}, {pick('0.5', '2', '4')})",
            # Whole times are too large for the tolerance of what is computed from them.
            lambda: f"(timestamp({inner}) % 1000)",
            lambda: f"({pick(*TIMES_OVER_TIME)}({self.window(depth)}) % 1000)",
            lambda: f"{pick(*DATE_FUNCTIONS)}({pick('', self.stored('c_total') + ' * 1e6')})",
            lambda: f'count_values {self.grouping()} ("v", {self.stored()})',
            lambda: f"vector({pick(self.scalar, f'scalar({inner})')})",
            lambda: self.ranked(inner),
            lambda: f"info({self.selector('g', 'c_total', 'h')})",
        )

    def histograms(self, *names):
        return self.pick(
            lambda: self.stored(*names),
            lambda: f"{self.pick('rate', 'increase')}({self.selector(*names)}[2m])",
            lambda: f"sum without (instance, job) (rate({self.selector(*names)}[5m]))",
        )

    def of_histograms(self):
        native = ("h", "h", "custom", "mixed")
        either = self.histograms(*native, "l_bucket", "l_bucket")
        return self.pick(
            f"{self.pick(*HISTOGRAM_FUNCTIONS)}({self.histograms(*native)})",
            f"histogram_quantile({self.fraction()}, {either})",
            f'histogram_quantiles({either}, "q", 0.3, 0.95)',
            f"histogram_fraction({self.scalar()}, {self.pick('4', 'Inf')}, {either})",
            f"({self.stored(*native)} {self.pick('+', '-', '==', '!=')} {self.stored(*native)})",
            f"({self.stored(*native)} {self.pick('</', '>/', '*', '/')} {self.scalar()})",
        )

    def extended(self):
        """Prometheus 3.12 refuses histograms here, and may panic on a smoothed instant selector."""
        floats, width = self.selector("c_total", "g"), self.pick("10s", "40s", "2m")
        rate = self.pick("rate", "increase", "delta")
        return self.pick(
            f"{rate}({floats}[{width}] {self.pick('anchored', 'smoothed')}{self.modifiers()})",
            f"{self.pick('changes', 'resets')}({floats}[{width}] anchored{self.modifiers()})",
        )

    def vector(self, depth):
        if depth == 0:
            return self.stored()
        pick, spread = self.pick, self.pick("stddev", "stdvar")
        return pick(
            *[lambda: self.exact(depth)] * 5,
            *[lambda: self.keeping_values(self.vector, depth)] * 4,
            *[lambda: f"{pick(*SMOOTH_OVER_TIME)}({self.window(depth)})"] * 3,
            *[self.of_histograms] * 2,
            self.extended,
            lambda: f"quantile_over_time({self.fraction()}, {self.unpinned(depth)})",
            # Only counters are free of NaN, which Prometheus 3.12 does not pass on here.
            lambda: f"mad_over_time({self.window(0, 'c_total', 'mixed')})",
            lambda: f"predict_linear({self.unpinned(depth)}, {self.scalar()})",
            lambda: f"double_exponential_smoothing({self.window(depth)}, 0.5, {pick(0.1, 0.9, 1)})",
            lambda: f"{pick(*MATH_FUNCTIONS, 'timestamp')}({self.stored()})",
            lambda: f"{pick('avg', spread)} {self.grouping()} ({self.exact(depth - 1)})",
            lambda: f"quantile {self.grouping()} ({self.fraction()}, {self.vector(depth - 1)})",
            lambda: self.binary(self.exact(depth - 1), pick("/", "^", "atan2"), self.stored()),
        )

    def any_type(self):
        return self.pick(self.stored, self.scalar, lambda: self.window(1), '"text"')

    def likely_invalid(self):
        a, b, pick = self.any_type(), self.any_type(), self.pick
        call = pick(*EXACT_OVER_TIME, *MATH_FUNCTIONS, "sum", "quantile", "clamp", "time", "nope")
        # Not any offset: Prometheus 3.12 overlooks one that is an expression before a range.
        operand = pick("1", f"({a})", self.selector() + pick("", "[1m]", " offset 1m", " @ 1"))
        whole = self.exact(1)
        return pick(
            f"{call}({pick('', a, a, f'{a}, {b}')})",
            f"{a} {pick('+', '>', '> bool', '+ bool', 'and', 'or on (job) group_left ()')} {b}",
            operand + pick("[1m]", "[1m:]", "[0s]", " offset 1m", " @ 1"),
            f'label_replace(g, "{pick("", "a")}", "", "job", "{pick("(", ".*")}")',
            pick("{}", '{job=~".*"}', 'g{__name__="g"}', 'g{job=~"["}', "g{job=a}"),
            whole[: self.rng.randrange(len(whole))],
        )

    def query(self):
        if self.rng.random() < 0.08:
            return self.pick(self.likely_invalid, self.likely_invalid, self.any_type)
        return self.vector(self.rng.randrange(1, 4))
