# The UCI Adult census, in its own split. Both files lack a header.
main: people
tables:
  people:
    file: {splits: {train: adult.data, test: adult.test}, header: false}
    fields:
      - {pos: 0, name: age, type: float, transform: z_score}
      - {pos: 0, name: age_group, type: int, transform: {quantiles: 5}}
      - {pos: 1, name: workclass, type: one_hot_dense, dict: {ignore: "?"}}
      - {pos: 3, name: education, type: embedding}
      - {pos: 4, name: education_years, type: float, transform: min_max}
      - {pos: 5, name: marital_status, type: one_hot_dense}
      - {pos: 6, name: occupation, type: embedding, dict: {ignore: "?"}}
      - {pos: 7, name: relationship, type: one_hot_dense}
      - {pos: 10, name: capital_gain, type: float, transform: [log1p, z_score]}
      - {pos: 11, name: capital_loss, type: float, transform: [log1p, z_score]}
      - {pos: 12, name: hours, type: float, transform: [{clip: [0, 80]}, min_max]}
      - {pos: 13, name: country, type: embedding, dict: {min_count: 20, ignore: "?"}}
      # The test file ends each line with a full stop.
      - {pos: 14, name: income, type: embedding, dict: {trim: ".", unknown: false}}
      - {name: overtime, type: int, expr: hours > 40}
