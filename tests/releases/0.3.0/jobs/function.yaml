# Run a function of your own, and then grow the minority. It is imported from PYTHONPATH or --py-files.
# spark-resample run conf/combined/function.yaml --input IN --output OUT --allow-functions
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: function
    func: examples.steps:without_repeats
    kw_args: {column: id}
  - method: smote
