# Keep four honest payments for each fraud, chosen by importance. Fit the model with the new column `weight`.
# spark-resample run conf/undersampling/importance.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: importance
    sampling_strategy: 0.25
