from crosstie.cli import main

raise SystemExit(main())
