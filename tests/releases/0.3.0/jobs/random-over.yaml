# Repeat minority rows.
# spark-resample run conf/oversampling/random-over.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
steps:
  - method: random-over
