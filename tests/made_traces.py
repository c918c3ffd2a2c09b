"""Small traces in each profiler's format, made here, and what a profile of one holds."""

import collections
import contextlib
import json
import sqlite3
import types

import harness

BASE = 1_727_743_122_000_000  # microseconds since 1970, where a double has no nanoseconds left
HOSTILE = ["<script>alert(1)</script>", "=cmd()", "a|b", "`x` \\| *y* [z](w)", '@who, "q"; </td>']


def span(category, name, ts, dur, pid=10, tid=10, **args):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": ts,
        "dur": dur,
        "args": args,
    }


def kernel(name, ts, dur, correlation):
    return span("kernel", name, ts, dur, 0, 7, correlation=correlation, grid=[4, 1, 1])


def launch(ts, correlation):
    return span("cuda_runtime", "cudaLaunchKernel", ts, 2, correlation=correlation)


def pytorch_events(steps=3, gemm=lambda step: 40, step_length=lambda step: 200, names=None):
    """In each step a linear layer and an activation, whose kernel runs after the step has ended."""
    linear, activation = names or ("aten::linear", "aten::relu")
    events, now = [], BASE
    for step in range(steps):
        shapes = {"Input Dims": [[8, 16], [32, 16], []], "Input type": ["float", "float", "Scalar"]}
        length = step_length(step)
        events += [
            span("user_annotation", f"ProfilerStep#{step + 5}", now, length),
            span("cpu_op", "aten::addmm", now + 12, 20),
            span("cpu_op", linear, now + 10, 30, **shapes),
            launch(now + 15, 2 * step + 1),
            kernel("void gemm<float>(float*)", now + 20, gemm(step), 2 * step + 1),
            span("cpu_op", activation, now + 50, 10),
            launch(now + 52, 2 * step + 2),
            kernel("void relu<4>(float*)", now + length + 1, 5, 2 * step + 2),
        ]
        now += length
    return events


class Program:
    """Writes the events of a PyTorch program as it goes, with a clock of whole microseconds."""

    def __init__(self, pid=10, device=0):
        self.events, self.now, self.link = [], BASE, 0
        self.pid, self.gpu, self.free = pid, device, collections.defaultdict(int)

    def call(self, name, us, tid=10):
        self.events.append(span("cpu_op", name, self.now, us, self.pid, tid))
        self.now += us

    @contextlib.contextmanager
    def range(self, name, category="user_annotation"):
        begin = self.now
        yield
        if name:
            self.events.append(span(category, name, begin, self.now - begin, self.pid))

    def device(self, name, us, ready, stream=7):
        begin = max(self.free[stream], ready)
        self.events.append(span("kernel", name, begin, us, self.gpu, stream, correlation=self.link))
        self.free[stream] = begin + us

    def launch(self, op, us, tid=10, stream=7, recorded=True):
        """A call of 30 us, whose kernel can start after 12."""
        begin = self.now
        self.link += 1
        self.call(op, 30, tid)
        if recorded:
            self.events.append(launch(begin + 8, self.link) | {"pid": self.pid, "tid": tid})
        self.device(f"{op.rpartition(':')[2]}_kernel", us, begin + 12, stream)

    def synchronize(self):
        self.now = max(self.now, *self.free.values())


def save(path, events, **members):
    path.write_text(json.dumps({**members, "traceEvents": events}, indent=1, ensure_ascii=False))
    return path


def hostile_traces(folder):
    def events(factor):
        return [span("cpu_op", name, 100 * i, factor * (9 - i)) for i, name in enumerate(HOSTILE)]

    return save(folder / "<b>@a|b.json", events(1)), save(folder / "=1+1.json", events(2))


def imported(*traces, **options):
    """The profile, and the warnings of its import."""
    profile = traces[0].with_name(traces[0].name + ".opscope")
    done = harness.opscope("import", *traces, "-o", profile, "--force", **options)
    return profile, [line for line in done.stderr.splitlines() if "warning" in line]


def account(trace):
    """In microseconds, a trace's latencies and its rows that have time in a mean run."""
    profile, warnings = imported(trace)
    latencies = harness.query(profile, "SELECT latency_ns / 1e3 FROM runs ORDER BY trial, run")
    rows = harness.query(
        profile,
        "SELECT name, avg(median_ns) / 1e3 AS us FROM runs JOIN operator_times USING (trial) "
        "JOIN operators USING (op_id) GROUP BY op_id HAVING us > 0",
    )
    return types.SimpleNamespace(
        profile=profile,
        warnings=warnings,
        latencies=[us for (us,) in latencies],
        rows=dict(rows),
        figures=dict(harness.query(profile, "SELECT name, value FROM build_figures")),
    )


def events_of(profile):
    """Every imported event, with its operator, its launcher, and if it is work, its iteration."""
    return collections.Counter(
        harness.query(
            profile,
            "WITH e AS MATERIALIZED (SELECT * FROM trace_events) "
            "SELECT e.track, e.kind, e.name, e.start_ns + e.origin_ns, e.duration_ns, e.details, "
            "iif(e.kind IN ('api', 'range'), NULL, json_array(e.trial, e.run)), "
            "o.name, l.start_ns + l.origin_ns FROM e "
            "LEFT JOIN operators o USING (build, op_id) "
            "LEFT JOIN e l ON l.build = e.build AND l.event_id = e.launcher_id",
        )
    )


def spans_of(profile):
    statement = "SELECT name, start_ns + origin_ns, duration_ns FROM trace_events"
    return sorted(harness.query(profile, statement))


def operator_us(trace):
    operators = harness.report(trace)["builds"][0]["operators"]
    return {op["name"]: round(op["ms"] * 1000, 6) for op in operators}


def save_nsight(path, **tables):
    """Each table is a list of rows, as dictionaries."""
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        for table, rows in tables.items():
            database.execute(f"CREATE TABLE {table}({', '.join(rows[0])})")
            marks = ", ".join("?" * len(rows[0]))
            values = [list(row.values()) for row in rows]
            database.executemany(f"INSERT INTO {table} VALUES({marks})", values)
    return path
