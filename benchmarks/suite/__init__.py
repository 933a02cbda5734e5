"""One module per benchmark. Each module defines these names:

- `CASES`: a list of dictionaries, each with the fields that identify one measurement.
- `measure_case(case, directory)`: returns a dictionary of measured values. `directory` is empty,
  and is deleted afterwards.
- `format_table(rows)`: returns Markdown. Each row has the fields of a case and its values.
- `draw_figure(rows, path)`, which is optional.
"""
