"""Our side of the large workloads, at their size and at ten times it."""

from dataclasses import replace

from benchmarks.suites import targets

GROWTH = 10
WORKLOADS = [
    replace(workload, contestants=workload.contestants[:1])
    for workload in targets.WORKLOADS
    if workload.name.startswith(("factorial", "slopes", "wide", "many"))
]
