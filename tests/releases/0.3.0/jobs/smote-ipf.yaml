# Grow the minority, then remove the rows that most trees get wrong.
# spark-resample run conf/combined/smote-ipf.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: smote-ipf
