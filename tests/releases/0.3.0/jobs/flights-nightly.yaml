# Resample late flights within each airport, and append only the new rows to a Delta table.
# As it stands, it catches up on January to November. After that, a scheduler gives each run its own rows, so that
# none are resampled twice, and its own transaction version, so that a retry adds nothing:
#   --where 'arr_delay IS NOT NULL AND month = 12 AND day = 1' --write-option txnVersion=20131201
version: 1
input: lake/flights
where: arr_delay IS NOT NULL AND month < 12
output: lake/flights_synthetic
mode: append
partition_by: [origin]
write_option:
  txnAppId: flights-nightly
report: flights-nightly.html
label_col: late
id_col: flight_id
new_ids: generate
group_cols: [origin]
features_col: [dep_delay, distance, hour]
categorical_cols: [carrier]
provenance: true
emit: added
steps:
  - method: smote
    sampling_strategy: 0.1
