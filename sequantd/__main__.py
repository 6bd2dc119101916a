from sequantd.main import main

main()
