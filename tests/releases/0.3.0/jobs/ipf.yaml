# Remove the rows of any class that every tree gets wrong.
# spark-resample run conf/cleaning/ipf.yaml --input IN --output OUT
version: 1
input: data/transactions
output: data/transactions_resampled
label_col: is_fraud
id_col: id
features_col: [amount, age]
categorical_cols: [country]
steps:
  - method: ipf
    sampling_strategy: all
    voting: consensus
