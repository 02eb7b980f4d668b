from .bootstrap import import_our_package

if __name__ == "__main__":
    import_our_package("transforms")  # `python -m` would prefer a transforms.py in the current folder

    from .cli.main import main

    main()
