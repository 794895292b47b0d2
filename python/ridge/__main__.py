from ridge._command import main

main()
