# Ant colonies, at settings for a table of a million rows.
# spark-resample run conf/undersampling/aco.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: aco
    n_splits: 20
    n_ants: 20
    n_iterations: 20
