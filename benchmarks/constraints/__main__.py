from benchmarks.constraints.parts import main

if __name__ == "__main__":
    main()
