"""Does Go1Walk's memory grow over a long run?"""

import statistics

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.speed.growth import follow


@benchmark(minutes=[60])
def long_run(minutes: int) -> Row:
    memory = [gigabytes for _, gigabytes in follow({}, 60 * minutes)]
    size = len(memory) // 4
    quarters = (statistics.median(memory[n * size : (n + 1) * size]) for n in range(4))
    return {"gigabytes_in_each_quarter": [round(each, 3) for each in quarters]}
