from .bootstrap import import_our_package


def main() -> None:
    import_our_package("transforms")  # the current folder or PYTHONPATH may have another module of that name

    from .cli import main as command_line

    command_line.main()


if __name__ == "__main__":
    main()
