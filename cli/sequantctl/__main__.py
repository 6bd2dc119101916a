from sequantctl.app import main

main()
