from rq.cli import main

main()
