from kernevo.cli import main

raise SystemExit(main())
