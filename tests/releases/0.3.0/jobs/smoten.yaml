# Grow the minority of a table whose features are all categories.
# spark-resample run conf/oversampling/smoten.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [country, channel, card_type]
steps:
  - method: smoten
