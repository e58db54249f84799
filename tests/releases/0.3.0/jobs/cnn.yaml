# Keep only the majority rows that the nearest-neighbour rule needs.
# spark-resample run conf/cleaning/cnn.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: cnn
