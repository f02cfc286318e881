"""The tables of docs/benchmarks.md. A section takes a scratch folder, and yields its rows."""
