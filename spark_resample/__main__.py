from spark_resample.cli.main import main

main()
