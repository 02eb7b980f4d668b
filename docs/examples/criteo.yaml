# A click log as Criteo publishes them: a label, 13 counts and 26 hashed categories, with tabs and no header.
main: clicks
tables:
  clicks:
    file: {name: "day_*", type: tsv, header: false}
    sample: {where: click == 0, keep: 0.1}
    fields:
      - {pos: 0, name: click, type: int}
      # Some counts are below zero, which log1p cannot take.
      - &count {pos: 1, name: I1, type: float, round: true, missing: mean, transform: [{clip: {min: 0}}, log1p, z_score]}
      - {<<: *count, pos: 2, name: I2}
      - {<<: *count, pos: 3, name: I3}
      - {<<: *count, pos: 4, name: I4}
      - {<<: *count, pos: 5, name: I5}
      - {<<: *count, pos: 6, name: I6}
      - {<<: *count, pos: 7, name: I7}
      - {<<: *count, pos: 8, name: I8}
      - {<<: *count, pos: 9, name: I9}
      - {<<: *count, pos: 10, name: I10}
      - {<<: *count, pos: 11, name: I11}
      - {<<: *count, pos: 12, name: I12}
      - {<<: *count, pos: 13, name: I13}
      - &category {pos: 14, name: C1, type: embedding, dict: {min_count: 10, max_size: 1000000, allow_unknown: true}}
      - {<<: *category, pos: 15, name: C2}
      - {<<: *category, pos: 16, name: C3}
      - {<<: *category, pos: 17, name: C4}
      - {<<: *category, pos: 18, name: C5}
      - {<<: *category, pos: 19, name: C6}
      - {<<: *category, pos: 20, name: C7}
      - {<<: *category, pos: 21, name: C8}
      - {<<: *category, pos: 22, name: C9}
      - {<<: *category, pos: 23, name: C10}
      - {<<: *category, pos: 24, name: C11}
      - {<<: *category, pos: 25, name: C12}
      - {<<: *category, pos: 26, name: C13}
      - {<<: *category, pos: 27, name: C14}
      - {<<: *category, pos: 28, name: C15}
      - {<<: *category, pos: 29, name: C16}
      - {<<: *category, pos: 30, name: C17}
      - {<<: *category, pos: 31, name: C18}
      - {<<: *category, pos: 32, name: C19}
      - {<<: *category, pos: 33, name: C20}
      - {<<: *category, pos: 34, name: C21}
      - {<<: *category, pos: 35, name: C22}
      - {<<: *category, pos: 36, name: C23}
      - {<<: *category, pos: 37, name: C24}
      - {<<: *category, pos: 38, name: C25}
      - {<<: *category, pos: 39, name: C26}
