# SMOTE, then edit every class.
# spark-resample run conf/combined/smote-enn.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: smote-enn
