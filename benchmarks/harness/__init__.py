"""What the benchmarks share: cases, stored results, tables, timed commands and the exams."""
