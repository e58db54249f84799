# Grow the minority around its support vectors.
# spark-resample run conf/oversampling/svm-smote.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: svm-smote
    svm_estimator: {name: SVC, C: 2}
