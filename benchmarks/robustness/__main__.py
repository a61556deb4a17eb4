from benchmarks.robustness.parts import main

if __name__ == "__main__":
    main()
